#include "leaks/host_growth.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "leaks/trend.h"

namespace mlog {
namespace {

// A job may well build a model or two, and trace a function for each of a few shapes.
constexpr int64_t kFewestModels = 3;
constexpr int64_t kFewestTraces = 5;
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
// With this many late rises, each is too near the jitter to give the pace, and a partial period hardly matters.
constexpr int64_t kRisesOfSmoothClimb = kJitterParts / 2;

// What is made again in the most steps, and still in the second half of the run.
std::optional<Cause> most_remade(std::span<const Remade> all, CauseKind kind, int64_t fewest, const Steps& steps) {
  std::optional<Cause> most;
  for (const Remade& remade : all) {
    std::set<std::optional<StepIndex>> in_steps;
    for (const SpanIndex span : remade.spans) in_steps.insert(steps.index_at(span));
    const int64_t times = std::ssize(in_steps);
    if (times < fewest || (most && times <= most->times)) continue;
    if (*in_steps.rbegin() < static_cast<StepIndex>(middle_of(std::ssize(steps.list)))) continue;
    most = Cause{kind, remade.name, remade.source, times};
  }
  return most;
}

Bytes outside_pools(const HostSample& sample) { return sample.anonymous - sample.in_pools; }

// The first sample of each step that has any.
std::map<int64_t, HostSample> samples_by_step(const AgentReport& agent, std::span<const Time> starts) {
  std::map<int64_t, HostSample> samples;
  for (size_t step = 0; step < starts.size(); ++step) {
    const auto sample = std::ranges::lower_bound(agent.host_samples, starts[step], {}, &HostSample::time);
    if (sample == agent.host_samples.end()) break;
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

Bytes outside_pools_at(const AgentReport& agent, Time time) {
  const auto after = std::ranges::upper_bound(agent.host_samples, time, {}, &HostSample::time);
  if (after == agent.host_samples.begin()) return outside_pools(*after);
  return outside_pools(*std::prev(after));
}

// The variable whose NumPy arrays grew by at least half as much as the process did, between two scans.
std::optional<std::string> find_array_holder(const AgentReport& agent) {
  struct ArraysSeen {
    Time time;
    Bytes bytes;
  };
  std::map<std::string_view, ArraysSeen> earlier;
  std::optional<std::string> holder;
  for (const HolderScan& scan : agent.scans) {
    Bytes most = 0;
    for (const Holding& holding : scan.holdings) {
      const ArraysSeen now{scan.time, holding.array_bytes};
      const ArraysSeen before = std::exchange(earlier.try_emplace(holding.path, now).first->second, now);
      const Bytes gain = now.bytes - before.bytes;
      const Bytes gain_of_process = outside_pools_at(agent, now.time) - outside_pools_at(agent, before.time);
      if (gain <= most || gain_of_process <= 0 || gain < gain_of_process / 2) continue;
      most = gain;
      holder = holding.path;
    }
  }
  return holder;
}

// `starts` are those of the steps in which the process gained `rise`.
bool new_shapes_could_explain(Bytes rise, const AgentReport& agent, std::span<const Time> starts) {
  std::set<std::ptrdiff_t> steps;
  for (const HostSample& sample : agent.host_samples) {
    if (!sample.follows_new_size || sample.time < starts.front()) continue;
    steps.insert(std::ranges::upper_bound(starts, sample.time) - starts.begin());
  }
  const int64_t count = std::ssize(steps);
  return count * kStepsForEachNewShape >= std::ssize(starts) && rise <= count * kMostCachedForShape;
}

// `starts` are the times at which the steps begin.
HostGrowth judge_over(const AgentReport& agent, std::span<const Time> starts) {
  HostGrowth host{agent.peak_rss};
  const std::map<int64_t, HostSample> samples = samples_by_step(agent, starts);
  const auto middle = samples.lower_bound(middle_of(std::ssize(starts)));
  // Too few samples in the second half could not show a climb, and so cannot show that there is none.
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
    const bool has_long_rhythm = climb->period > 1 && climb->late_rises < kRisesOfSmoothClimb;
    Bytes per_step = host.late_rise / (last_step - middle->first);
    if (has_long_rhythm) per_step = std::llround(climb->per_step);
    host.climb_per_step = per_step;
    if (host.late_rise < kLeastHostLeak) return host;
    host.verdict = Verdict::kGrowing;
    host.held_by = find_array_holder(agent);
  } else if (climb->late_rises > 1 && host.late_rise >= kLeastDoubtfulRise) {
    host.verdict = Verdict::kUndecided;
    host.climb_per_step.reset();
    host.held_by = find_array_holder(agent);
  }
  return host;
}

}  // namespace

std::optional<Cause> find_cause(const AgentReport& agent, const Steps& steps) {
  if (auto models = most_remade(agent.models, CauseKind::kModelsInLoop, kFewestModels, steps)) return models;
  return most_remade(agent.traced_functions, CauseKind::kRetracing, kFewestTraces, steps);
}

std::optional<Cause> input_pipeline_behind(const LeakSite& site, const AgentReport& agent, const Names& names) {
  const Buffer& typical = site.typical();
  if (site.held_by || !agent.made_by_datasets.contains({typical.kernel, typical.place})) return std::nullopt;
  return Cause{CauseKind::kInputPipeline, "", names[typical.place].source, std::ssize(site.buffers)};
}

std::optional<Bytes> HostGrowth::bytes_per_step() const {
  if (verdict == Verdict::kStable) return 0;
  return climb_per_step;
}

std::optional<HostGrowth> judge_host(const AgentReport& agent, const Steps& steps) {
  if (agent.peak_rss == 0) return std::nullopt;
  const RunClock clock(steps);
  if (!clock.can_judge()) return HostGrowth{agent.peak_rss};
  std::vector<Time> starts;
  for (int64_t step = 0; step < clock.size(); ++step) starts.push_back(clock.start_of(step));
  HostGrowth host = judge_over(agent, starts);
  if (!clock.counts_steps()) host.climb_per_step.reset();
  const bool is_unexplained = host.verdict == Verdict::kGrowing && !host.held_by && !find_cause(agent, steps);
  const std::span<const Time> late_starts = std::span(starts).subspan(static_cast<size_t>(middle_of(clock.size())));
  if (is_unexplained && new_shapes_could_explain(host.late_rise, agent, late_starts)) {
    host.verdict = Verdict::kUndecided;
    host.may_be_kernel_cache = true;
  }
  if (host.verdict != Verdict::kStable || !steps.later_loop) return host;

  // It may be a leak, or an evaluation that gathers its results.
  HostGrowth later = judge_over(agent, steps.later_loop->starts);
  if (later.verdict != Verdict::kGrowing) return host;
  later.verdict = Verdict::kUndecided;
  later.climb_per_step.reset();
  later.later_loop = steps.later_loop->source;
  return later;
}

}  // namespace mlog
