#include "analyze/host_growth.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "analyze/causes.h"
#include "analyze/trend.h"

namespace mlog {
namespace {

// A move of under this part of the late rise is jitter. So one large jump among many tiny ones is one rise, and no
// climb.
constexpr Bytes kJitterParts = 32;
// A pool's resident pages are estimated. While it grows, the rest must grow by this part of that to count.
constexpr Bytes kPoolErrorParts = 4;
// Tracing a function, or saving a model, takes tens of megabytes for good. It takes more, in two rises, to raise a
// doubt.
constexpr Bytes kLeastDoubtfulRise = 64 * kMiB;
// oneDNN caches a kernel for each shape that an op meets. Six convolutions and their gradients take 1.7 MiB a shape,
// and this leaves room for a model ten times as deep.
constexpr Bytes kMostCachedForShape = 16 * kMiB;
// Shapes vary if one step in so many has a new size. A last, smaller batch or a checkpoint comes more rarely.
constexpr int64_t kStepsForEachNewShape = 4;

Bytes outside_pools(const HostSample& sample) { return sample.anonymous - sample.in_pools; }

// The first sample of each step that has any.
std::map<int64_t, HostSample> samples_by_step(const InsideView& inside, std::span<const Time> starts) {
  std::map<int64_t, HostSample> samples;
  for (size_t step = 0; step < starts.size(); ++step) {
    const auto sample = std::ranges::lower_bound(inside.host_samples, starts[step], {}, &HostSample::time);
    if (sample == inside.host_samples.end()) break;
    if (step + 1 == starts.size() || sample->time < starts[step + 1]) samples.emplace(step, *sample);
  }
  return samples;
}

Series without_jitter(const std::map<int64_t, HostSample>& samples, Bytes jitter) {
  std::vector<Series::Point> changes;
  Bytes level = outside_pools(samples.begin()->second);
  for (const auto& [step, sample] : samples) {
    const Bytes change = outside_pools(sample) - level;
    if (std::abs(change) <= jitter) continue;
    changes.push_back({step, change});
    level += change;
  }
  return Series::of_changes(std::move(changes));
}

Bytes outside_pools_at(const InsideView& inside, Time time) {
  const auto after = std::ranges::upper_bound(inside.host_samples, time, {}, &HostSample::time);
  if (after == inside.host_samples.begin()) return outside_pools(*after);
  return outside_pools(*std::prev(after));
}

// The variable whose NumPy arrays grew by at least half as much as the process did, between two scans.
std::optional<std::string> find_array_holder(const InsideView& inside) {
  struct ArraysSeen {
    Time time;
    Bytes bytes;
  };
  std::map<std::string_view, ArraysSeen> earlier;
  std::optional<std::string> holder;
  for (const HolderScan& scan : inside.scans) {
    Bytes most = 0;
    for (const Holding& holding : scan.holdings) {
      const ArraysSeen now{scan.time, holding.array_bytes};
      const ArraysSeen before = std::exchange(earlier.try_emplace(holding.path, now).first->second, now);
      const Bytes gain = now.bytes - before.bytes;
      const Bytes gain_of_process = outside_pools_at(inside, now.time) - outside_pools_at(inside, before.time);
      if (gain <= most || gain_of_process <= 0 || gain < gain_of_process / 2) continue;
      most = gain;
      holder = holding.path;
    }
  }
  return holder;
}

// `starts` are those of the steps in which the process gained `rise`.
bool new_shapes_could_explain(Bytes rise, const InsideView& inside, std::span<const Time> starts) {
  std::set<std::ptrdiff_t> steps;
  for (const HostSample& sample : inside.host_samples) {
    if (!sample.follows_new_size || sample.time < starts.front()) continue;
    steps.insert(std::ranges::upper_bound(starts, sample.time) - starts.begin());
  }
  const int64_t count = std::ssize(steps);
  return count * kStepsForEachNewShape >= std::ssize(starts) && rise <= count * kMostCachedForShape;
}

// `starts` are the times at which the steps begin.
HostGrowth judge_over(const InsideView& inside, std::span<const Time> starts) {
  HostGrowth host{inside.peak_rss};
  const std::map<int64_t, HostSample> samples = samples_by_step(inside, starts);
  const auto middle = samples.lower_bound(middle_of(std::ssize(starts)));
  if (samples.size() < kStepsForVerdict || std::distance(middle, samples.end()) <= kFewestRises) return host;

  const auto& [last_step, last] = *samples.rbegin();
  host.verdict = Verdict::kStable;
  host.late_rise = std::max<Bytes>(0, outside_pools(last) - outside_pools(middle->second));
  host.climb_per_step = 0;
  if (host.late_rise <= std::max<Bytes>(0, last.in_pools - middle->second.in_pools) / kPoolErrorParts) return host;
  const std::optional<Climb> climb =
      find_climb(without_jitter(samples, host.late_rise / kJitterParts), std::ssize(starts));
  if (!climb) return host;

  if (is_sure_level_climb(*climb, false)) {
    // The second half has no warm-up in it. But a leak with a rhythm has to be measured over whole periods.
    const bool has_long_rhythm = climb->period > 1 && climb->late_rises < kJitterParts / 2;
    Bytes per_step = host.late_rise / (last_step - middle->first);
    if (has_long_rhythm) per_step = std::llround(climb->per_step);
    host.climb_per_step = per_step;
    if (host.late_rise < kLeastHostLeak) return host;
    host.verdict = Verdict::kGrowing;
    host.held_by = find_array_holder(inside);
  } else if (climb->late_rises > 1 && host.late_rise >= kLeastDoubtfulRise) {
    host.verdict = Verdict::kUndecided;
    host.climb_per_step.reset();
    host.held_by = find_array_holder(inside);
  }
  return host;
}

}  // namespace

std::optional<Bytes> HostGrowth::bytes_per_step() const {
  if (verdict == Verdict::kStable) return 0;
  return climb_per_step;
}

std::optional<HostGrowth> judge_host(const InsideView& inside, const Steps& steps) {
  if (inside.peak_rss == 0) return std::nullopt;
  const RunClock clock(steps);
  if (!clock.can_judge()) return HostGrowth{inside.peak_rss};
  std::vector<Time> starts;
  for (int64_t step = 0; step < clock.size(); ++step) starts.push_back(clock.start_of(step));
  HostGrowth host = judge_over(inside, starts);
  if (!clock.counts_steps()) host.climb_per_step.reset();
  const bool is_unexplained = host.verdict == Verdict::kGrowing && !host.held_by && !find_cause(inside, steps);
  const std::span<const Time> late_starts = std::span(starts).subspan(static_cast<size_t>(middle_of(clock.size())));
  if (is_unexplained && new_shapes_could_explain(host.late_rise, inside, late_starts)) {
    host.verdict = Verdict::kUndecided;
    host.may_be_kernel_cache = true;
  }
  if (host.verdict != Verdict::kStable || !steps.later_loop) return host;

  // It may be a leak, or an evaluation that gathers its results.
  HostGrowth later = judge_over(inside, steps.later_loop->starts);
  if (later.verdict != Verdict::kGrowing) return host;
  later.verdict = Verdict::kUndecided;
  later.climb_per_step.reset();
  later.later_loop = steps.later_loop->source;
  return later;
}

}  // namespace mlog
