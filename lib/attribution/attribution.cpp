#include "attribution/attribution.h"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "leaks/leaks.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// What a buffer must have in common with a variable, beside its size. The rounds go from strict to loose.
struct MatchRound {
  bool same_layer;
  bool same_kind;
  bool takes_leaked;
};
constexpr std::array kRounds{MatchRound{true, true, false}, MatchRound{false, true, false},
                             MatchRound{true, false, false}, MatchRound{false, false, false},
                             MatchRound{false, false, true}};

using MatchKey = std::tuple<Bytes, std::string_view, bool>;

MatchKey key_in(const MatchRound& round, Bytes bytes, const Place& place, bool of_optimizer) {
  MatchKey key{bytes, "", round.same_kind && of_optimizer};
  if (round.same_layer) std::get<std::string_view>(key) = place.layer;
  return key;
}

// What no layer made, and none is seen to read, is more likely the optimizer's.
bool seems_to_be_slot(const Buffer& buffer, const RoleJudge& judge, const Names& names) {
  const VariableKind kind = judge.variable_by_names(buffer);
  if (kind == VariableKind::kWeight) return false;
  return kind == VariableKind::kSlot || buffer.phase != OpPhase::kForward || names[buffer.place].source.empty();
}

// A variable of JAX's may have several buffers at once: its old value and its new one, or copies that the job keeps.
std::vector<const JobVariable*> match_by_name(std::span<const Buffer* const> live, Time time, const Run& run) {
  std::map<std::pair<std::string_view, Bytes>, const JobVariable*> by_name;
  for (const JobVariable& variable : run.agent.variables) {
    if (variable.life.first <= time) by_name[{variable.name, variable.bytes}] = &variable;
  }
  std::vector<const JobVariable*> held;
  for (const Buffer* buffer : live) {
    const auto found = by_name.find({(*run.names)[buffer->later_name], buffer->requested});
    held.push_back(found == by_name.end() ? nullptr : found->second);
  }
  return held;
}

std::vector<LayerShare> shares_by_layer(std::span<const Piece> pieces, const Names& names) {
  std::map<PlaceId, BytesByRole> by_place;
  for (const Piece& piece : pieces) {
    if (!piece.buffer->place.empty()) by_place[piece.buffer->place][piece.role] += piece.buffer->requested;
  }
  std::vector<std::pair<PlaceId, BytesByRole>> places(by_place.begin(), by_place.end());
  // Equals go by name, since a folded recording numbers its places in another order.
  std::ranges::sort(places, {}, [&](const auto& place) {
    return std::pair<Bytes, const Place&>(-place.second.total(), names[place.first]);
  });

  std::vector<LayerShare> shares;
  std::map<std::string_view, size_t> share_by_layer;
  for (const auto& [id, bytes] : places) {
    const Place& place = names[id];
    size_t position = shares.size();
    if (!place.layer.empty()) position = share_by_layer.try_emplace(place.layer, position).first->second;
    if (position == shares.size()) shares.push_back({place});
    for (const Role role : kRoles) shares[position].bytes[role] += bytes[role];
  }
  std::erase_if(shares, [](const LayerShare& share) { return share.bytes.total() == 0; });
  std::ranges::stable_sort(shares, std::greater(), [](const LayerShare& share) { return share.bytes.total(); });
  return shares;
}

RoleJudge make_role_judge(const Session& session) { return {session.run(), all_leaks_of(session).sites}; }

std::vector<Composition> compose_peaks(const Session& session) {
  const Run& run = session.run();
  std::vector<Composition> peaks;
  for (const AllocatorId id : run.accounts.reported) {
    peaks.push_back(compose(id, buffers_at_peak(run, id), run.accounts[id].peak.time, run, role_judge_of(session)));
  }
  return peaks;
}

}  // namespace

std::vector<const JobVariable*> Attribution::match_variables(std::span<const Buffer* const> live, Time time) const {
  const RoleJudge& judge = *judge_;
  const Names& names = *run_->names;
  std::vector<const JobVariable*> held(live.size());
  if (run_->agent.is_jax()) held = match_by_name(live, time, *run_);
  const std::set<const JobVariable*> named(held.begin(), held.end());
  std::vector<const JobVariable*> unmatched;
  std::set<Bytes> sizes;
  for (const JobVariable& variable : run_->agent.variables) {
    if (!variable.life.contains(time) || named.contains(&variable)) continue;
    unmatched.push_back(&variable);
    sizes.insert(variable.bytes);
  }
  std::vector<size_t> oldest_first;
  for (size_t i = 0; i < live.size(); ++i) {
    if (sizes.contains(live[i]->requested) && judge.may_hold_variable(*live[i])) oldest_first.push_back(i);
  }
  std::ranges::sort(oldest_first, {}, [&](size_t i) { return live[i]->born; });

  for (const MatchRound& round : kRounds) {
    if (unmatched.empty()) break;
    std::map<MatchKey, std::deque<size_t>> free;
    for (const size_t i : oldest_first) {
      const Buffer& buffer = *live[i];
      if (held[i] != nullptr || (!round.takes_leaked && judge.is_leaked(buffer))) continue;
      free[key_in(round, buffer.requested, names[buffer.place], seems_to_be_slot(buffer, judge, names))].push_back(i);
    }
    std::erase_if(unmatched, [&](const JobVariable* variable) {
      const auto fitting = free.find(key_in(round, variable->bytes, names[variable->place], variable->of_optimizer));
      if (fitting == free.end() || fitting->second.empty()) return false;
      held[fitting->second.front()] = variable;
      fitting->second.pop_front();
      return true;
    });
  }
  return held;
}

void Attribution::add_pieces(const Buffer& buffer, const JobVariable* variable, std::vector<Piece>& pieces) {
  if (const XlaBlock* block = block_of(buffer, *run_->names)) {
    if (block->at_peak.empty()) return pieces.push_back({&buffer, nullptr, Role::kScratch});
    for (const Buffer& part : split_block(buffer, *block)) {
      pieces.push_back({&made_->emplace_back(part), nullptr, judge_->role_of(part)});
    }
    return;
  }
  if (variable == nullptr) return pieces.push_back({&buffer, nullptr, judge_->role_of(buffer)});
  Buffer& moved = made_->emplace_back(buffer);
  moved.place = variable->place;
  const Role role = variable->of_optimizer ? Role::kOptimizer : Role::kWeights;
  pieces.push_back({&moved, variable, judge_->is_leaked(buffer) ? Role::kLeaked : role, buffer.place});
}

bool Composition::has_layers() const {
  return std::ranges::any_of(layers, [](const LayerShare& share) { return !share.place.layer.empty(); });
}

std::vector<const Buffer*> Composition::selected_buffers(const Selection& selection) const {
  std::vector<const Buffer*> selected;
  auto piece = pieces.begin();
  for (const Buffer* buffer : buffers) {
    bool matches = false;
    for (; piece != pieces.end() && piece->buffer->born == buffer->born; ++piece) {
      if (selection.has_kernel_of(*piece->buffer)) matches = true;
    }
    if (matches) selected.push_back(buffer);
  }
  return selected;
}

Composition compose(AllocatorId allocator, std::vector<const Buffer*> live, Time time, const Run& run,
                    const RoleJudge& judge) {
  Composition composition{allocator, {run, judge}, std::move(live)};
  const std::vector<const JobVariable*> held = composition.attribution.match_variables(composition.buffers, time);
  composition.pieces.reserve(held.size());
  for (size_t i = 0; i < held.size(); ++i) {
    composition.attribution.add_pieces(*composition.buffers[i], held[i], composition.pieces);
    if (composition.pieces.back().variable != nullptr) composition.buffers[i] = composition.pieces.back().buffer;
  }
  for (const Piece& piece : composition.pieces) composition.bytes.add(piece.role, *piece.buffer);
  composition.layers = shares_by_layer(composition.pieces, *run.names);
  return composition;
}

std::vector<const Buffer*> buffers_at_peak(const Run& run, AllocatorId allocator) {
  std::vector<const Buffer*> live;
  for (const Buffer& buffer : run.lifetimes.buffers) {
    if (buffer.allocator == allocator && buffer.live_at(run.accounts[allocator].peak.time)) live.push_back(&buffer);
  }
  std::ranges::stable_sort(live, std::greater(), &Buffer::bytes);
  return live;
}

const RoleJudge& role_judge_of(const Session& session) { return session.once<make_role_judge>(); }

const std::vector<Composition>& peak_compositions_of(const Session& session) { return session.once<compose_peaks>(); }

const Composition& peak_composition_of(const Session& session, AllocatorId allocator) {
  const std::vector<AllocatorId>& reported = session.run().accounts.reported;
  return peak_compositions_of(session).at(
      static_cast<size_t>(std::ranges::find(reported, allocator) - reported.begin()));
}

std::vector<PieceShare> shares_of_pieces(std::span<const Piece* const> pieces, const Names& names) {
  std::vector<PieceShare> shares;
  std::map<std::tuple<KernelId, PlaceId, Role, const JobVariable*>, size_t> positions;
  for (const Piece* piece : pieces) {
    const auto [position, added] = positions.try_emplace(
        {piece->buffer->kernel, piece->buffer->place, piece->role, piece->variable}, shares.size());
    if (added) shares.push_back({piece});
    PieceShare& share = shares[position->second];
    share.bytes += piece->buffer->bytes;
    ++share.pieces;
    if (piece->buffer->bytes > share.largest->buffer->bytes) share.largest = piece;
  }
  std::ranges::stable_sort(shares, {}, [&](const PieceShare& share) {
    return std::tuple(-share.bytes, std::string_view(names[share.largest->buffer->kernel]));
  });
  return shares;
}

std::vector<KernelShare> shares_by_kernel(std::span<const Buffer* const> buffers, const Names& names) {
  std::vector<KernelShare> shares;
  IntegerMap<uint64_t, size_t> positions;  // By kernel and place.
  for (const Buffer* buffer : buffers) {
    const auto [position, added] =
        positions.try_emplace(pair_key(buffer->kernel.index, buffer->place.index), shares.size());
    if (added) shares.push_back({buffer});
    KernelShare& share = shares[position->second];
    share.bytes += buffer->bytes;
    if (buffer->bytes > share.largest->bytes) share.largest = buffer;
  }
  std::ranges::sort(shares, {}, [&](const KernelShare& share) {
    return std::tuple(-share.bytes, std::string_view(names[share.largest->kernel]), share.largest->place);
  });
  return shares;
}

}  // namespace mlog
