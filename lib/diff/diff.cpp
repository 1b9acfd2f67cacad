#include "diff/diff.h"

#include <algorithm>
#include <deque>
#include <set>

#include "answer/labels.h"
#include "attribution/attribution.h"
#include "leaks/leaks.h"
#include "peak/peak.h"

namespace mlog {
namespace {

using StatesByPlace = std::map<Place, KernelState>;

// One of the two things compared.
struct Side {
  using AllocatorAndName = std::pair<std::string, std::string>;

  std::map<std::string, std::optional<Bytes>> peaks;
  std::map<AllocatorAndName, StatesByPlace> kernels;
  std::map<AllocatorAndName, Bytes> roles;        // By allocator and the role's name.
  std::map<AllocatorAndName, LayerShare> layers;  // By allocator and layer.
  bool leaks_known = false;
};

KernelState& state_of(Side& side, const std::string& allocator, const std::string& kernel, const Place& place) {
  KernelState& state = side.kernels[{allocator, kernel}][place];
  state.place = place;
  return state;
}

void add_peaks(Side& side, const Names& names, const Accounts& accounts, std::span<const Composition> peaks,
               const Selection& selection) {
  for (const Composition& peak : peaks) {
    const AllocatorId allocator = peak.allocator;
    side.peaks[names[allocator]] = accounts[allocator].known_peak();
    for (const Role role : peak.bytes.roles()) side.roles[{names[allocator], role_name(role)}] = peak.bytes[role];
    for (const LayerShare& share : peak.layers) {
      if (!share.place.layer.empty()) side.layers[{names[allocator], share.place.layer}] = share;
    }
    std::vector<const Buffer*> live;
    for (const Piece& piece : peak.pieces) {
      if (selection.has_kernel_of(*piece.buffer)) live.push_back(piece.buffer);
    }
    for (const KernelShare& share : shares_by_kernel(live, names)) {
      KernelState& state = state_of(side, names[allocator], names[share.largest->kernel], names[share.largest->place]);
      if (!state.shape) state.shape = names[share.largest->shape];
      state.exists = true;
      state.at_peak = share.bytes;
      state.is_rest_of_block = share.largest->origin == Origin::kRestOfBlock;
    }
  }
}

// Every site keeps the buffers of its own highest point, so a kernel that is idle at the peak has a shape too.
void add_every_kernel(Side& side, const Names& names, const Lifetimes& lifetimes, const Selection& selection) {
  std::vector<const Buffer*> largest(lifetimes.sites.size());
  for (const Buffer& buffer : lifetimes.buffers) {
    if (buffer.origin == Origin::kUnsized || !selection.has_kernel_of(buffer)) continue;
    const Buffer*& known = largest[buffer.site];
    if (known == nullptr || buffer.requested > known->requested) known = &buffer;
  }
  for (const Buffer* buffer : largest) {
    if (buffer == nullptr) continue;
    KernelState& state = state_of(side, names[buffer->allocator], names[buffer->kernel], names[buffer->place]);
    state.exists = true;
    state.shape = names[buffer->shape];
    for (const BlockPart& part : names[buffer->block].parts) {
      state_of(side, names[buffer->allocator], names[part.kernel],
               names[part.place.empty() ? buffer->place : part.place])
          .exists = true;
    }
  }
}

LeakChange leak_change(const KernelChange& change, const Side& before, const Side& after) {
  if (!change.before.leaks && !change.after.leaks) return LeakChange::kNone;
  if (change.before.leaks && change.after.leaks) return LeakChange::kRemains;
  if (change.after.leaks && before.leaks_known) return LeakChange::kAppeared;
  if (change.before.leaks && after.leaks_known) return LeakChange::kFixed;
  return LeakChange::kUnknown;
}

// The sum has a place if there is only one, or one that leaks.
KernelState sum_of(const StatesByPlace& states) {
  KernelState sum;
  Bytes largest = -1;
  for (const auto& [place, state] : states) {
    if (state.exists) sum.exists = true;
    if (state.at_peak > largest) sum.shape = state.shape;
    largest = std::max(largest, state.at_peak);
    sum.at_peak += state.at_peak;
    if (state.leaks || states.size() == 1) sum.place = place;
    if (state.leaks) sum.leaks = true;
    if (state.is_rest_of_block) sum.is_rest_of_block = true;
  }
  return sum;
}

// An edit moves lines. So what a kernel makes at places that only one side has is compared as a whole.
std::vector<std::pair<KernelState, KernelState>> match_places(StatesByPlace before, StatesByPlace after) {
  std::vector<std::pair<KernelState, KernelState>> pairs;
  for (auto earlier = before.begin(); earlier != before.end();) {
    auto later = after.extract(earlier->first);
    if (later.empty()) {
      ++earlier;
      continue;
    }
    pairs.emplace_back(std::move(earlier->second), std::move(later.mapped()));
    earlier = before.erase(earlier);
  }
  if (!before.empty() || !after.empty()) pairs.emplace_back(sum_of(before), sum_of(after));
  return pairs;
}

Presence presence_of(bool before, bool after) {
  if (before == after) return Presence::kBoth;
  if (after) return Presence::kNew;
  return Presence::kGone;
}

std::optional<Bytes> peak_on(const Side& side, const std::string& allocator) {
  if (!side.peaks.contains(allocator)) return 0;
  return side.peaks.at(allocator);
}

using GroupChanges = std::map<Side::AllocatorAndName, GroupChange>;

GroupChange& change_of(GroupChanges& changes, const Side::AllocatorAndName& key) {
  return changes.try_emplace(key, GroupChange{key.second, key.first}).first->second;
}

std::vector<GroupChange> largest_first(const GroupChanges& changes, const std::optional<std::string>& allocator) {
  std::vector<GroupChange> wanted;
  for (const auto& [key, change] : changes) {
    if (!allocator || *allocator == change.allocator) wanted.push_back(change);
  }
  std::ranges::stable_sort(wanted, std::greater(), [](const GroupChange& change) { return std::abs(change.delta()); });
  return wanted;
}

GroupChanges role_changes(const Side& before, const Side& after) {
  GroupChanges changes;
  for (const auto& [key, bytes] : before.roles) change_of(changes, key).before = bytes;
  for (const auto& [key, bytes] : after.roles) change_of(changes, key).after = bytes;
  return changes;
}

// A side that knows no layers would seem to have lost them all.
GroupChanges layer_changes(const Side& before, const Side& after) {
  GroupChanges changes;
  if (before.layers.empty() || after.layers.empty()) return changes;
  for (const auto& [key, share] : before.layers) {
    change_of(changes, key).before = share.bytes.total();
    change_of(changes, key).source = share.place.source;
  }
  for (const auto& [key, share] : after.layers) {
    change_of(changes, key).after = share.bytes.total();
    change_of(changes, key).source = share.place.source;
  }
  return changes;
}

Side side_of(const Session& session, bool same_run) {
  const Run& run = session.run();
  const Names& names = session.names();
  Side side;
  if (!same_run) add_every_kernel(side, names, run.lifetimes, session.selection());
  add_peaks(side, names, run.accounts, peak_compositions_of(session), session.selection());
  if (same_run) return side;

  const Leaks& leaks = leaks_of(session);
  side.leaks_known = leaks.leaked_bytes && run.steps.basis() != Basis::kNone;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    state_of(side, names[site.allocator], names[site.kernel()], names[site.buffers.front()->place]).leaks = true;
  }
  return side;
}

// One side's phases, each with its peak as `after`.
struct PhasePeaks {
  std::vector<PhaseChange> phases;
  std::string at_peak{};  // The name of the one with the run's peak.
  bool peaks_in_set_up = false;
};

PhasePeaks phase_peaks_of(const Run& run, const std::string& allocator) {
  const Phases& phases = run.steps.phases;
  const std::optional<AllocatorId> id = run.accounts.find(allocator, *run.names);
  PhasePeaks found;
  if (!id || phases.empty() || !run.accounts[*id].has_buffers) return found;
  const std::vector<std::optional<Bytes>> peaks = peaks_by_phase(run.steps, run.accounts[*id]);
  for (PhaseIndex index = 0; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    if (peaks[index]) found.phases.push_back({phase_name(phase), phase.source, phase.gives_steps, {}, peaks[index]});
  }
  const Phase& highest = phases[peak_phase(run.accounts[*id], run.steps)];
  found.at_peak = phase_name(highest);
  found.peaks_in_set_up = highest.kind == PhaseKind::kSetUp;
  return found;
}

// An edit moves lines, so the phases of one name are paired in their order.
void compare_phases(Comparison& comparison, const Run& earlier, const Run& later) {
  if (comparison.allocators.empty()) return;
  const PhasePeaks before = phase_peaks_of(earlier, comparison.allocators.front().name);
  const PhasePeaks after = phase_peaks_of(later, comparison.allocators.front().name);
  if (before.phases.empty() || after.phases.empty()) return;
  std::vector<PhaseChange>& changes = comparison.phases = after.phases;
  std::map<std::pair<std::string, bool>, std::deque<size_t>> unpaired;
  for (size_t i = 0; i < changes.size(); ++i) unpaired[{changes[i].name, changes[i].gives_steps}].push_back(i);
  for (const PhaseChange& old : before.phases) {
    std::deque<size_t>& partners = unpaired[{old.name, old.gives_steps}];
    if (partners.empty()) {
      changes.push_back({old.name, old.source, old.gives_steps, old.after});
      continue;
    }
    changes[partners.front()].before = old.after;
    partners.pop_front();
  }
  // Threads move a peak by about this much.
  constexpr Bytes kPeakForEachByteOfChance = 50;
  const auto size_of = [](const PhaseChange& phase) {
    const Bytes change = phase.source.empty() ? 0 : std::abs(phase.delta().value_or(0));
    return change > phase.after.value_or(0) / kPeakForEachByteOfChance ? change : 0;
  };
  // Of a loop and one inside it that changed alike, the inner.
  const PhaseChange& most = *std::ranges::max_element(changes.rbegin(), changes.rend(), {}, size_of);
  if (size_of(most) == 0 || (most.name == before.at_peak && most.name == after.at_peak)) return;
  comparison.leading_phase = most;
  comparison.peaks_in_set_up = before.peaks_in_set_up || after.peaks_in_set_up;
}

}  // namespace

std::optional<Bytes> PhaseChange::delta() const { return AllocatorChange{{}, before, after}.delta(); }

std::optional<Bytes> AllocatorChange::delta() const {
  if (!before || !after) return std::nullopt;
  return *after - *before;
}

Presence KernelChange::presence() const { return presence_of(before.exists, after.exists); }

bool KernelChange::is_remarkable() const {
  return delta() != 0 || presence() != Presence::kBoth || shape_changed() || leak != LeakChange::kNone;
}

Comparison compare(const Session& earlier_run, const Session& later_run, bool same_run,
                   const std::optional<std::string>& allocator) {
  Side before = side_of(earlier_run, same_run);
  Side after = side_of(later_run, same_run);
  const auto is_wanted = [&](const std::string& name) { return !allocator || *allocator == name; };
  Comparison comparison;
  std::set<std::string> allocators;
  for (const auto& [name, peak] : before.peaks) allocators.insert(name);
  for (const auto& [name, peak] : after.peaks) allocators.insert(name);
  for (const std::string& name : allocators) {
    if (!is_wanted(name)) continue;
    comparison.allocators.push_back({name, peak_on(before, name), peak_on(after, name),
                                     presence_of(before.peaks.contains(name), after.peaks.contains(name))});
  }

  comparison.roles = largest_first(role_changes(before, after), allocator);
  comparison.layers = largest_first(layer_changes(before, after), allocator);

  for (const auto& [key, state] : before.kernels) after.kernels.try_emplace(key);
  for (auto& [key, states] : after.kernels) {
    for (auto& [earlier, later] : match_places(std::move(before.kernels[key]), std::move(states))) {
      KernelChange change{key.second, key.first, std::move(earlier), std::move(later)};
      change.leak = leak_change(change, before, after);
      const bool matters = change.after.at_peak > 0 || change.is_remarkable();
      if (matters && is_wanted(change.allocator)) comparison.kernels.push_back(std::move(change));
    }
  }
  std::ranges::stable_sort(comparison.allocators, std::greater(),
                           [](const AllocatorChange& change) { return std::abs(change.delta().value_or(0)); });
  std::ranges::stable_sort(comparison.kernels, std::greater(),
                           [](const KernelChange& change) { return std::abs(change.delta()); });
  if (!same_run) compare_phases(comparison, earlier_run.run(), later_run.run());
  return comparison;
}

}  // namespace mlog
