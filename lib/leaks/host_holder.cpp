#include "leaks/host_holder.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

namespace mlog {
namespace {

// A bound settles the verdict if it covers this much. Python's objects around arrays, and malloc, add a little to them.
constexpr double kShareExplained = 0.8;

Bytes outside_pools_at(const AgentReport& agent, Time time) {
  const auto after = std::ranges::upper_bound(agent.host_samples, time, {}, &HostSample::time);
  if (after == agent.host_samples.begin()) return after->outside_pools();
  return std::prev(after)->outside_pools();
}

// What the user's NumPy arrays say of a rise, from the two latest scans between which they explain much of it.
struct ArrayGrowth {
  std::optional<std::string> holder;
  std::optional<Bytes> bound;
  Bytes still_to_come = 0;
  bool leaves_much_unexplained = false;
};

ArrayGrowth array_growth_between(const HolderScan& earlier, const HolderScan& later, const AgentReport& agent) {
  const auto resident = [](const Holding& holding) { return holding.array_bytes - holding.untouched_bytes; };
  const Bytes gain_of_process = outside_pools_at(agent, later.time) - outside_pools_at(agent, earlier.time);
  ArrayGrowth bounded{{}, 0};
  ArrayGrowth unbounded;
  Bytes bounded_gain = 0;
  Bytes most_bounded = 0;
  Bytes most_unbounded = 0;
  for (const Holding& now : later.holdings) {
    const auto before = std::ranges::find(earlier.holdings, now.path, &Holding::path);
    const Bytes gain = before == earlier.holdings.end() ? 0 : resident(now) - resident(*before);
    if (gain <= 0) continue;
    if (!now.share_filled && now.array_bytes != before->array_bytes) {
      if (gain > most_unbounded) unbounded.holder = now.path;
      most_unbounded = std::max(most_unbounded, gain);
      continue;
    }
    const double full = static_cast<double>(now.array_bytes) / now.share_filled.value_or(1);
    const Bytes bound = to_size(full);
    if (gain > most_bounded) bounded.holder = now.path;
    most_bounded = std::max(most_bounded, gain);
    bounded_gain = std::min(bounded_gain + gain, kMaxBytes);
    bounded.bound = std::min(bounded.bound.value_or(0) + bound, kMaxBytes);
    bounded.still_to_come = std::min(bounded.still_to_come + bound - resident(now), kMaxBytes);
  }
  if (gain_of_process <= 0) return {};
  bounded.leaves_much_unexplained =
      static_cast<double>(bounded_gain) < kShareExplained * static_cast<double>(gain_of_process);
  if (bounded_gain > gain_of_process / 2 && most_unbounded < kLeastHostLeak / 2) return bounded;
  return most_unbounded >= (gain_of_process - bounded_gain) / 2 ? unbounded : ArrayGrowth{};
}

void explain_by_arrays(HostGrowth& host, std::span<const HolderScan> scans, const AgentReport& agent) {
  ArrayGrowth found;
  for (size_t i = scans.size(); i-- > 1 && !found.holder;) found = array_growth_between(scans[i - 1], scans[i], agent);
  // A walk sees all that a scan does, except that an array is being filled in.
  if (!found.holder || (host.split.was_walked() && !found.bound)) return;
  host.held_by = found.holder;
  host.bound = found.bound;
  host.split = {.shares = {}, .cause = Cause{CauseKind::kUsersContainer}};
  if (!found.bound || !fits_in_machine(found.still_to_come, agent)) return;
  // The rest may be gaps that malloc leaves between them, or a leak beside them.
  host.verdict = found.leaves_much_unexplained ? Verdict::kUndecided : Verdict::kStable;
}

// What has a bound that fits is no leak, and hides none beside it. Gaps between its items end when it is full.
void explain_by_holders(HostGrowth& host, const AgentReport& agent) {
  const std::vector<HolderShare>& holders = host.split.holders;
  host.held_by = holders.front().holder.path;
  if (!holders.front().holder.share_filled) {
    if (!holders.front().holder.trimmed_at.empty()) host.excuse = HostExcuse::kMayBeTrimmed;
    return;
  }
  double bounded_share = 0;
  double bound = 0;
  double still_to_come = 0;
  for (const HolderShare& each : holders) {
    if (!each.holder.share_filled) continue;
    const double full = static_cast<double>(each.holder.bytes) / *each.holder.share_filled;
    bounded_share += each.share;
    bound += full;
    still_to_come += full - static_cast<double>(each.holder.bytes);
  }
  host.bound = to_size(bound);
  if (!fits_in_machine(to_size(still_to_come), agent)) return;
  const auto leak = std::ranges::find_if(holders, [](const HolderShare& each) { return !each.holder.share_filled; });
  const auto part_of = [&](Bytes bytes) { return to_size(leak->share * static_cast<double>(bytes)); };
  if (leak == holders.end() || part_of(host.late_rise) < kLeastHostLeak) {
    const bool is_explained = bounded_share >= kShareExplained * (1 - host.split.shares.free.value_or(0));
    host.verdict = is_explained ? Verdict::kStable : Verdict::kUndecided;
    return;
  }
  host.bound.reset();
  host.held_by = leak->holder.path;
  host.late_rise = part_of(host.late_rise);
  if (host.climb_per_step) host.climb_per_step = part_of(*host.climb_per_step);
  host.split = {{1, 0, 0, 0, 0}, {{leak->holder, 1, leak->cause}}, leak->cause};
}

}  // namespace

std::span<const HolderScan> scans_from(Time first, Time last, const AgentReport& agent) {
  // The scan that follows them shows how the steps ended.
  auto end = std::ranges::upper_bound(agent.scans, last, {}, &HolderScan::time);
  if (end != agent.scans.end()) ++end;
  return {std::ranges::lower_bound(agent.scans.begin(), end, first, {}, &HolderScan::time), end};
}

void find_host_holder(HostGrowth& host, const AgentReport& agent, std::span<const Time> starts) {
  if (host.split.is_held()) {
    explain_by_holders(host, agent);
  } else if (!host.split.cause || host.split.cause->kind == CauseKind::kNative) {
    explain_by_arrays(host, scans_from(starts.front(), starts.back(), agent), agent);
  }
  if (host.verdict != Verdict::kStable) return;
  host.climb_per_step = 0;
  host.split = {};
}

}  // namespace mlog
