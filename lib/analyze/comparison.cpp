#include "analyze/comparison.h"

#include <algorithm>
#include <map>

#include "analyze/peak_contents.h"
#include "base/error.h"

namespace mlog {
namespace {

using KernelKey = std::pair<std::string, std::string>;  // Allocator and kernel.

struct Side {
  std::map<std::string, std::optional<Bytes>> peaks;
  std::map<KernelKey, KernelState> kernels;
  bool leaks_known = false;
};

Side describe_side(const Run& run, const Filters& filters, bool same_run) {
  const Names& names = *run.names;
  const Selection selection(run, {.kernel = filters.kernel});
  const auto state_of = [&](Side& side, AllocatorId allocator, KernelId kernel) -> KernelState& {
    return side.kernels[{names[allocator], names[kernel]}];
  };
  Side side;
  // Every site keeps the buffers of its own highest point, so a kernel that is idle at the peak has a shape too.
  std::vector<const Buffer*> largest(run.sites.size());
  for (const Buffer& buffer : run.buffers) {
    if (same_run || buffer.origin == Origin::kUnsized) continue;
    if (const Buffer*& known = largest[buffer.site]; known == nullptr || buffer.requested > known->requested)
      known = &buffer;
  }
  for (const Buffer* buffer : largest) {
    if (buffer != nullptr && selection.has_kernel(buffer->kernel))
      state_of(side, buffer->allocator, buffer->kernel) = {true, 0, names[buffer->shape]};
  }
  for (const AllocatorId allocator : run.allocators) {
    side.peaks[names[allocator]] = run.account(allocator).known_peak();
    for (const KernelShare& share : shares_by_kernel(peak_of(run, allocator).buffers, names)) {
      if (!selection.has_kernel(share.kernel)) continue;
      KernelState& state = state_of(side, allocator, share.kernel);
      state = {true, share.bytes, state.exists ? state.shape : names[share.largest->shape]};
    }
  }
  if (same_run) return side;
  const Leaks leaks = find_leaks(run, selection);
  side.leaks_known = leaks.leaked_bytes && run.steps.list.size() >= kStepsForVerdict;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict == Verdict::kGrowing) state_of(side, site.allocator, site.kernel()).leaks = true;
  }
  return side;
}

LeakChange leak_change(const KernelChange& change, const Side& before, const Side& after) {
  if (change.before.leaks && change.after.leaks) return LeakChange::kRemains;
  if (change.after.leaks) return before.leaks_known ? LeakChange::kAppeared : LeakChange::kUnknown;
  if (change.before.leaks) return after.leaks_known ? LeakChange::kFixed : LeakChange::kUnknown;
  return LeakChange::kNone;
}

Presence presence_of(bool before, bool after) {
  if (before == after) return Presence::kBoth;
  return after ? Presence::kNew : Presence::kGone;
}

}  // namespace

Presence KernelChange::presence() const { return presence_of(before.exists, after.exists); }

Comparison compare(const Run& before_run, const Run& after_run, const Filters& filters, bool same_run) {
  Side before = describe_side(before_run, filters, same_run);
  Side after = describe_side(after_run, filters, same_run);
  const auto wanted = [&](const std::string& allocator) { return filters.allocator.value_or(allocator) == allocator; };
  Comparison comparison;
  auto allocators = before.peaks;
  allocators.insert(after.peaks.begin(), after.peaks.end());
  for (const auto& entry : allocators) {
    const std::string& name = entry.first;
    const auto peak_in = [&](const Side& side) { return side.peaks.contains(name) ? side.peaks.at(name) : 0; };
    if (wanted(name))
      comparison.allocators.push_back({name, peak_in(before), peak_in(after),
                                       presence_of(before.peaks.contains(name), after.peaks.contains(name))});
  }
  if (filters.allocator && comparison.allocators.empty()) {
    throw Error("neither side has an allocator '{}': {}.", *filters.allocator, describe_allocators(after_run));
  }

  for (const auto& [key, state] : before.kernels) after.kernels.try_emplace(key);
  for (const auto& [key, state] : after.kernels) {
    KernelChange change{key.second, key.first, before.kernels[key], state};
    change.leak = leak_change(change, before, after);
    const bool matters = change.before.at_peak > 0 || change.after.at_peak > 0 ||
                         change.presence() != Presence::kBoth || change.shape_changed() ||
                         change.leak != LeakChange::kNone;
    if (matters && wanted(change.allocator)) comparison.kernels.push_back(std::move(change));
  }
  std::ranges::stable_sort(comparison.allocators, std::greater(),
                           [](const AllocatorChange& change) { return std::abs(change.delta().value_or(0)); });
  std::ranges::stable_sort(comparison.kernels, std::greater(),
                           [](const KernelChange& change) { return std::abs(change.delta()); });
  return comparison;
}

}  // namespace mlog
