#include "attribution/attribution.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "tf/xla.h"

namespace mlog {
namespace {

// What a buffer must have in common with a variable, beside its size. The rounds go from strict to loose.
struct Round {
  bool same_layer;
  bool same_kind;
  bool takes_leaked;
};
constexpr std::array kRounds{Round{true, true, false}, Round{false, true, false}, Round{true, false, false},
                             Round{false, false, false}, Round{false, false, true}};

using MatchKey = std::tuple<Bytes, std::string_view, bool>;

MatchKey key_in(const Round& round, Bytes bytes, const Place& place, bool of_optimizer) {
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

}  // namespace

std::vector<const JobVariable*> match_variables(std::span<const Buffer* const> live, Time time,
                                                std::span<const JobVariable> variables, const RoleJudge& judge,
                                                const Names& names) {
  std::vector<const JobVariable*> unmatched;
  std::set<Bytes> sizes;
  for (const JobVariable& variable : variables) {
    if (!variable.life.contains(time)) continue;
    unmatched.push_back(&variable);
    sizes.insert(variable.bytes);
  }
  std::vector<size_t> oldest_first;
  for (size_t i = 0; i < live.size(); ++i) {
    if (sizes.contains(live[i]->requested) && judge.may_hold_variable(*live[i])) oldest_first.push_back(i);
  }
  std::ranges::sort(oldest_first, {}, [&](size_t i) { return live[i]->born; });

  std::vector<const JobVariable*> held(live.size());
  for (const Round& round : kRounds) {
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

namespace {

std::vector<LayerShare> shares_by_layer(std::span<const Piece> pieces, const Names& names) {
  std::map<PlaceId, BytesByRole> by_place;
  for (const Piece& piece : pieces) {
    if (!piece.place().empty()) by_place[piece.place()][piece.role] += piece.buffer->requested;
  }
  std::vector<std::pair<PlaceId, BytesByRole>> places(by_place.begin(), by_place.end());
  std::ranges::stable_sort(places, std::greater(), [](const auto& place) { return place.second.total(); });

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

}  // namespace

Piece piece_of(const Buffer& buffer, const JobVariable* variable, const RoleJudge& judge) {
  if (variable == nullptr || judge.is_leaked(buffer)) return {&buffer, variable, judge.role_of(buffer)};
  return {&buffer, variable, variable->of_optimizer ? Role::kOptimizer : Role::kWeights};
}

bool Composition::has_layers() const {
  return std::ranges::any_of(layers, [](const LayerShare& share) { return !share.place.layer.empty(); });
}

Composition compose(AllocatorId allocator, std::span<const Buffer* const> live, Time time, const RoleJudge& judge,
                    std::span<const JobVariable> variables, const Names& names) {
  Composition composition{allocator};
  composition.pieces.reserve(live.size());
  const std::vector<const JobVariable*> held = match_variables(live, time, variables, judge, names);
  for (size_t i = 0; i < live.size(); ++i) {
    const XlaBlock* block = block_of(*live[i], names);
    if (block == nullptr) {
      composition.pieces.push_back(piece_of(*live[i], held[i], judge));
      continue;
    }
    for (const Buffer& part : split_block(*live[i], *block)) {
      composition.pieces.push_back(piece_of(composition.block_parts->emplace_back(part), nullptr, judge));
    }
  }
  for (const Piece& piece : composition.pieces) {
    const Bytes requested = piece.bytes_without_padding();
    composition.bytes[piece.role] += requested;
    composition.bytes[Role::kPadding] += piece.buffer->bytes - requested;
  }
  composition.layers = shares_by_layer(composition.pieces, names);
  return composition;
}

std::vector<PieceShare> shares_of_pieces(std::span<const Piece* const> pieces, const Names& names) {
  std::vector<PieceShare> shares;
  std::map<std::tuple<KernelId, PlaceId, Role, const JobVariable*>, size_t> positions;
  for (const Piece* piece : pieces) {
    const auto [position, added] =
        positions.try_emplace({piece->buffer->kernel, piece->place(), piece->role, piece->variable}, shares.size());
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

void RoleLog::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) {
  note(freed);
  note(survivor);
}

void RoleLog::on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) {
  Buffer renamed = buffer;
  renamed.later_name = name;
  note(renamed);
}

void RoleLog::adopt(const Composition& composition) {
  for (const Piece& piece : composition.pieces) {
    if (!piece.buffer->is_in_block()) by_birth_.at(static_cast<size_t>(piece.buffer->born)) = piece.role;
  }
}

Role RoleLog::role_of(const Buffer& buffer) const {
  if (buffer.is_in_block()) return judge_.role_of(buffer);
  const auto birth = static_cast<size_t>(buffer.born);
  if (birth >= by_birth_.size()) return Role::kOther;
  return by_birth_[birth];
}

void RoleLog::note(const Buffer& buffer) {
  const auto birth = static_cast<size_t>(buffer.born);
  if (birth >= by_birth_.size()) by_birth_.resize(birth + 1, Role::kOther);
  by_birth_[birth] = judge_.role_of(buffer);
}

}  // namespace mlog
