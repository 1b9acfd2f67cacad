#include "leaks/causes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.h"
#include "leaks/trend.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// A job may well build a model or two, and trace a function for each of a few shapes.
constexpr int64_t kFewestModels = 3;
constexpr int64_t kFewestTraces = 5;
// A holder with less is no part of the answer, unless the largest has a bound.
constexpr double kShareOfHolder = 0.1;
// Two walks that are over before the growth that is judged must have seen a pace within this factor of it.
constexpr double kMostChangeOfPace = 3;

// What is made again in the most steps, and still in the second half of the run.
std::optional<Cause> most_remade(std::span<const Remade> all, CauseKind kind, int64_t fewest, const Steps& steps) {
  std::optional<Cause> most;
  for (const Remade& remade : all) {
    std::set<std::optional<StepIndex>> in_steps;
    for (const SpanIndex span : remade.spans) in_steps.insert(steps.index_at(span));
    const int64_t times = std::ssize(in_steps);
    // The user's own function says more than the ops around it.
    const bool names_argument = remade.change && !remade.change->argument.empty();
    if (times < fewest || (most && times < most->times) || (most && times == most->times && !names_argument)) continue;
    if (!*in_steps.rbegin() || steps.count_before(remade.spans.back()) < middle_of(steps.count())) continue;
    most = Cause{remade.change ? CauseKind::kRecompiling : kind,
                 remade.name,
                 remade.source,
                 times,
                 "",
                 remade.change.value_or(CallChange{})};
  }
  return most;
}

double ratio(Bytes part, Bytes whole) {
  return whole <= 0 ? 0 : std::clamp(static_cast<double>(part) / static_cast<double>(whole), 0.0, 1.0);
}

// Two walks in a row.
struct Interval {
  const HeapWalk& earlier;
  const HeapWalk& later;

  Bytes growth() const { return later.sample.outside_pools() - earlier.sample.outside_pools(); }
  // Of the bytes that the job uses. Pools are only estimated, so it is at least what the walks have found.
  Bytes gain() const {
    const Bytes freed = later.sample.malloc_free.value_or(0) - earlier.sample.malloc_free.value_or(0);
    return std::max(growth() - freed - later.agents_gain, later.reachable_gain + later.garbage_gain);
  }
};

// The latest of those with much of the growth. A short job may have only one, from before the second half.
std::optional<Interval> pick_interval(const AgentReport& agent, GrowthWindow window, std::span<const Time> starts,
                                      double per_step) {
  constexpr Bytes kPartsOfLargest = 4;
  const auto step_at = [&](Time time) { return std::ranges::upper_bound(starts, time) - starts.begin(); };
  std::optional<Interval> picked;
  Bytes largest = 0;
  for (size_t i = 1; i < agent.walks.size() && agent.walks[i - 1].sample.time < window.end; ++i) {
    const Interval interval{agent.walks[i - 1], agent.walks[i]};
    const auto steps = step_at(interval.later.sample.time) - step_at(interval.earlier.sample.time);
    if (steps == 0 || interval.growth() <= 0) continue;
    if (interval.later.sample.time > window.start) {
      largest = std::max(largest, interval.growth());
      if (interval.growth() >= largest / kPartsOfLargest) picked.emplace(interval);
      continue;
    }
    const double pace = static_cast<double>(interval.growth()) / static_cast<double>(steps);
    picked.reset();
    if (pace <= per_step * kMostChangeOfPace && per_step <= pace * kMostChangeOfPace) picked.emplace(interval);
  }
  return picked;
}

// At the line or op that has left about so much in malloc. One that has left far more makes something that is freed
// elsewhere.
Cause cause_at_leftover(CauseKind kind, const HeapWalk& walk, double bytes) {
  Cause cause{kind};
  double nearest = std::log(2);
  for (const Leftover& each : walk.leftovers) {
    const double distance = std::abs(std::log(static_cast<double>(each.bytes) / bytes));
    // An op says more than its line, which comes after it and leaves the same.
    if (each.is_kernel || !(distance < nearest) || (each.op.empty() && each.source == cause.source)) continue;
    nearest = distance;
    cause.source = each.source;
    cause.op = python_name_of(each.op).value_or(each.op);
  }
  return cause;
}

Cause cause_in_library(const HeapHolder& holder, const HeapWalk& walk, std::optional<Cause> remaking) {
  if (contains(holder.path, kKeeperOfPythonFunctions)) {
    // The graph that each was traced for is let go.
    const std::string& source = holder.graph_source.empty() ? walk.garbage_source : holder.graph_source;
    return {.kind = CauseKind::kLibraryKeepsPythonFunctions, .source = source};
  }
  if (holder.graph_source.empty())
    return cause_at_leftover(CauseKind::kLibrarysContainer, walk, static_cast<double>(holder.gain));
  if (holder.function.empty()) return {.kind = CauseKind::kGrowingGraph, .source = holder.graph_source};
  if (remaking && remaking->kind == CauseKind::kModelsInLoop) {
    remaking->kind = CauseKind::kLibraryKeepsModels;
    return *remaking;
  }
  if (remaking && remaking->source == holder.graph_source) {
    if (contains(holder.path, kKeeperOfTraces)) remaking->kind = CauseKind::kRetracingForArguments;
    return *remaking;
  }
  return {.kind = CauseKind::kLibraryKeepsGraphs, .source = holder.graph_source};
}

Cause cause_of_holder(const HeapHolder& holder, const Interval& interval, const std::optional<Cause>& remaking) {
  if (holder.in_library) return cause_in_library(holder, interval.later, remaking);
  const bool is_shared = interval.later.mapped_shared - interval.earlier.mapped_shared > holder.gain / 2;
  return {.kind = is_shared ? CauseKind::kSharedMemory : CauseKind::kUsersContainer,
          .source = holder.source.empty() ? holder.graph_source : holder.source};
}

Cause cause_of_kernels(const HeapWalk& walk) {
  const Leftover most =
      std::ranges::max(walk.leftovers, {}, [](const Leftover& each) { return each.is_kernel ? each.bytes : 0; });
  CauseKind kind = CauseKind::kKernels;
  if (takes_seed(most.op)) kind = CauseKind::kKernelsOfSeeds;
  if (calls_python(most.op)) kind = CauseKind::kKernelsOfPythonFunctions;
  if (contains(most.op, "Dataset"))
    kind = most.is_by_keras ? CauseKind::kKernelsOfKerassDatasets : CauseKind::kKernelsOfDatasets;
  return {.kind = kind, .source = most.source, .op = most.op};
}

// Shared memory that was mapped before, and that the process is only now touching, is a holder with a bound.
std::optional<HeapHolder> filling_mappings(const Interval& interval) {
  const auto& [earlier, later] = interval;
  const Bytes gain = later.sample.shared - earlier.sample.shared - (later.mapped_shared - earlier.mapped_shared);
  if (gain <= 0 || later.sample.shared <= earlier.sample.shared || later.mapped_shared == 0) return std::nullopt;
  return HeapHolder{.path = "<shared memory>",
                    .bytes = later.sample.shared,
                    .gain = std::min(gain, later.sample.shared - earlier.sample.shared),
                    .share_filled = ratio(later.sample.shared, later.mapped_shared)};
}

void add_walks(HostSplit& split, const Interval& interval, const std::optional<Cause>& remaking) {
  const HeapWalk& walk = interval.later;
  const double in_use = split.shares.rest;
  const auto take = [&](Bytes bytes) {
    const double share = std::min(split.shares.rest, in_use * ratio(bytes, interval.gain()));
    split.shares.rest -= share;
    return share;
  };
  std::vector<HeapHolder> holders = walk.holders;
  Bytes reachable = walk.reachable_gain;
  if (const std::optional<HeapHolder> mappings = filling_mappings(interval)) {
    const auto is_smaller = [&](const HeapHolder& each) { return each.gain < mappings->gain; };
    holders.insert(std::ranges::find_if(holders, is_smaller), *mappings);
    reachable += mappings->gain;
  }
  // What goes from one of the two to the other is no growth.
  split.shares.reachable = take(reachable + std::min<Bytes>(0, walk.garbage_gain));
  Bytes kernels = 0;
  for (const Leftover& each : walk.leftovers)
    kernels = std::min(kernels + (each.is_kernel ? each.bytes : 0), kMaxBytes);
  // Garbage comes and goes, and what an op leaves may be garbage. If both seem to be most of the gain, neither is.
  const Bytes most_garbage = std::max(interval.gain() - kernels, interval.gain() / 2);
  split.shares.garbage = take(std::min(walk.garbage_gain + std::min<Bytes>(0, walk.reachable_gain), most_garbage));
  if (walk.sample.malloc_free) split.shares.kernels = take(kernels);
  double left = *split.shares.reachable;
  for (const HeapHolder& holder : holders) {
    const double share = std::min(left, in_use * ratio(holder.gain, interval.gain()));
    const bool is_beside_bound = !split.holders.empty() && split.holders.front().holder.share_filled;
    if (share < kShareOfHolder && !is_beside_bound) continue;
    split.holders.push_back({holder, share, cause_of_holder(holder, interval, remaking)});
    left -= share;
  }
}

HostSplit split_by_measures(const AgentReport& agent, const std::optional<Cause>& remaking, GrowthWindow window,
                            std::span<const Time> starts, double per_step) {
  HostSplit split = split_by_malloc(agent, window);
  const std::optional<Interval> interval = pick_interval(agent, window, starts, per_step);
  if (!interval) return split;
  const HeapWalk& walk = interval->later;
  if (!split.shares.free)
    split = split_by_malloc(agent, {interval->earlier.sample.time, walk.sample.time, walk.sample.time});
  const double in_use = split.shares.rest;
  add_walks(split, *interval, remaking);

  const HostShares& shares = split.shares;
  double held = 0;
  for (const HolderShare& each : split.holders) held += each.share;
  // Something that keeps growing leaves ever larger gaps as it is copied. Another malloc would not end that.
  if (held >= kShareOfCause / 2) split.cause.reset();
  if (split.cause) return split;
  if (held > kShareOfCause) {
    split.cause = split.holders.front().cause;
  } else if (shares.garbage > kShareOfCause) {
    split.cause = cause_at_leftover(CauseKind::kGarbage, walk, static_cast<double>(walk.garbage_gain));
    if (!walk.garbage_source.empty()) split.cause->source = walk.garbage_source;
  } else if (shares.kernels > kShareOfCause) {
    split.cause = cause_of_kernels(walk);
  } else if (shares.rest > kShareOfCause && shares.kernels) {
    const double bytes = shares.rest / in_use * static_cast<double>(interval->gain());
    split.cause = cause_at_leftover(CauseKind::kNative, walk, bytes);
  }
  return split;
}

}  // namespace

std::optional<Cause> find_remaking(const AgentReport& agent, const Steps& steps) {
  const CauseKind of_models = agent.is_jax() ? CauseKind::kRecompilingModels : CauseKind::kModelsInLoop;
  if (auto models = most_remade(agent.models, of_models, kFewestModels, steps)) return models;
  return most_remade(agent.traced_functions, CauseKind::kRetracing, kFewestTraces, steps);
}

HostSplit split_by_malloc(const AgentReport& agent, GrowthWindow window) {
  // In any job, they wander by about this much from one sample to the next.
  constexpr Bytes kWanderOfFreeBytes = kMiB;
  const HostSample* first = nullptr;
  double gain = 0;
  double free = 0;
  double in_threads = 0;
  for (const HostSample& sample : agent.host_samples) {
    if (!sample.malloc_free || sample.time > window.end) continue;
    if (first == nullptr || sample.time <= window.start) first = &sample;
    if (sample.time < window.late) continue;
    gain += static_cast<double>(sample.outside_pools() - first->outside_pools());
    free += static_cast<double>(*sample.malloc_free - first->malloc_free.value_or(0) - kWanderOfFreeBytes);
    in_threads += static_cast<double>(sample.in_threads_arenas - first->in_threads_arenas);
  }
  HostSplit split;
  if (gain <= 0) return split;
  split.shares.free = std::clamp(free / gain, 0.0, 1.0);
  split.shares.rest -= *split.shares.free;
  if (split.shares.free > kShareOfCause) {
    split.cause = Cause{in_threads > gain / 2 ? CauseKind::kArenasOfThreads : CauseKind::kGapsInMainArena};
  }
  return split;
}

HostSplit split_growth(const AgentReport& agent, const std::optional<Cause>& remaking, GrowthWindow window,
                       std::span<const Time> starts, double per_step) {
  HostSplit split = split_by_measures(agent, remaking, window, starts, per_step);
  // A compiled program has a part in every share: in JAX's caches, in native code, and in gaps that the compiler
  // leaves.
  const bool is_users = split.is_held() && !split.holders.front().holder.in_library;
  if (remaking && remaking->is_recompiling() && !is_users) split.cause = remaking;
  return split;
}

}  // namespace mlog
