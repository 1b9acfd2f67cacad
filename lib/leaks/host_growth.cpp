#include "leaks/host_growth.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "leaks/by_loop.h"
#include "leaks/host_holder.h"
#include "leaks/trend.h"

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
// With this many late rises, each is too near the jitter to give the pace, and a partial period hardly matters.
constexpr int64_t kRisesOfSmoothClimb = kJitterParts / 2;
// Threads and their arenas go on warming up for about this many steps.
constexpr int64_t kStepsOfShortRun = 16;
// Python may run 32 calls ahead of JAX. Those keep their arrays, and malloc takes some more steps to settle.
constexpr int64_t kStepsThatFillJaxQueue = 50;
// Arrays that pile up in malloc leave gaps between them, of up to about so many times their own size.
constexpr Bytes kMostGapsForEachByte = 2;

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
  Bytes level = samples.begin()->second.outside_pools();
  for (const auto& [step, sample] : samples) {
    const Bytes change = sample.outside_pools() - level;
    if (std::abs(change) <= jitter) continue;
    changes.push_back({step, change});
    level += change;
  }
  return Series::of_changes(std::move(changes));
}

// `starts` are those of the steps in which the process gained `rise`.
bool new_shapes_could_explain(Bytes rise, const AgentReport& agent, std::span<const Time> starts) {
  std::set<std::ptrdiff_t> steps;
  int64_t folded = 0;
  for (const HostSample& sample : agent.host_samples) {
    if (sample.new_sizes == 0 || sample.time < starts.front()) continue;
    steps.insert(std::ranges::upper_bound(starts, sample.time) - starts.begin());
    folded += sample.new_sizes - 1;
  }
  const int64_t count = std::min(std::ssize(steps) + folded, std::ssize(starts) + 1);
  return count * kStepsForEachNewShape >= std::ssize(starts) && rise <= count * kMostCachedForShape;
}

// JAX's queue gets longer and shorter all through a job, and the RSS with it. So a late high has to stand well above
// every early sample, and not only the few that have malloc's figures.
bool outgrows_queue(const AgentReport& agent, const HostSample& top, Time middle, Bytes whole_rise) {
  const Bytes least = std::max(whole_rise / 4, kLeastDoubtfulRise / 2);
  return std::ranges::none_of(agent.host_samples, [&](const HostSample& sample) {
    return sample.time <= middle && top.outside_pools() - sample.outside_pools() < least;
  });
}

// The RSS of a job whose threads each keep free bytes goes up and down, also within a step. So the question is what its
// highest level has beyond that of the first step.
void judge_free_bytes(HostGrowth& host, const AgentReport& agent, std::span<const Time> starts) {
  // A level that has been reached still sets a new high now and then, by less than this part of the whole rise.
  constexpr Bytes kPartsOfWholeRise = 8;
  const Time middle = starts[static_cast<size_t>(middle_of(std::ssize(starts)))];
  const HostSample* first = nullptr;
  const HostSample* top = nullptr;
  Bytes early_high = 0;
  int64_t rises = 0;
  for (const HostSample& sample : agent.host_samples) {
    if (!sample.malloc_free || sample.time > starts.back()) continue;
    if (top != nullptr && sample.time >= starts[1] && sample.outside_pools() - top->outside_pools() >= kLeastHostLeak)
      ++rises;
    if (top == nullptr || sample.outside_pools() > top->outside_pools()) top = &sample;
    if (sample.time < starts[1]) first = top;
    if (sample.time <= middle) early_high = top->outside_pools();
  }
  if (first == nullptr || rises < kFewestRises) return;
  const Bytes rise = top->outside_pools() - first->outside_pools();
  if (agent.is_jax() && !outgrows_queue(agent, *top, middle, rise)) return;
  const HostSplit split = split_by_malloc(agent, {first->time, top->time, top->time});
  if (rise < kLeastDoubtfulRise / 2 || !split.cause) return;
  host.split = split;
  host.kept_free = to_size(split.shares.free.value_or(0) * static_cast<double>(rise));
  if (rise < kLeastDoubtfulRise || top->outside_pools() - early_high < rise / kPartsOfWholeRise) return;
  host.verdict = Verdict::kGrowing;
  host.is_uneven = true;
  host.late_rise = rise / 2;
  host.climb_per_step = rise / (std::ssize(starts) - 1);
}

// Whether nothing was found that keeps the memory.
bool is_unheld(const HostGrowth& host) {
  const CauseKind kind = host.split.cause.value_or(Cause{CauseKind::kNative}).kind;
  return !host.held_by &&
         (kind == CauseKind::kNative || kind == CauseKind::kArenasOfThreads || kind == CauseKind::kGapsInMainArena);
}

// Arrays whose sizes are computed are in malloc, and not in a pool.
bool may_be_left_by_arrays(const HostGrowth& host, const AgentReport& agent) {
  return !agent.computed_allocators.empty() && is_unheld(host);
}

// Rises that come at no set time are a leak if there are many, or if a container gains with each.
bool do_jumps_add_up(const Climb& climb, const HostGrowth& host) {
  if (!climb.goes_on || !climb.is_clear || host.late_rise < kLeastHostLeak) return false;
  if (host.split.is_held()) return climb.rises >= kFewestRises;
  return climb.rises >= kManyRises && climb.late_rises > 1 && host.late_rise >= kLeastDoubtfulRise;
}

// A few large rises, or a steady climb among dips or after a steeper one.
bool raises_doubt(const Climb& climb, Bytes late_rise) {
  if (climb.late_rises > 1 && late_rise >= kLeastDoubtfulRise) return true;
  return climb.goes_on && climb.keeps_its_pace && climb.late_rises >= kManyRises && late_rise >= 2 * kLeastHostLeak;
}

// Every program that JAX compiles stays. A sample may also have a running call's temporaries, so medians are compared.
void judge_recompiling(HostGrowth& host, const Cause& recompiling, const std::map<int64_t, HostSample>& samples) {
  std::vector<Bytes> levels;
  levels.reserve(samples.size());
  for (const auto& [step, sample] : samples) levels.push_back(sample.outside_pools());
  const size_t quarter = levels.size() / 4;
  const auto median_of = [&](size_t part) {
    const std::span<Bytes> own = std::span(levels).subspan(part * quarter, quarter);
    std::ranges::sort(own);
    return own[own.size() / 2];
  };
  const Bytes rise = median_of(3) - median_of(1);
  if (recompiling.times < std::ssize(levels) / 2 || rise < kLeastHostLeak) return;
  host.verdict = Verdict::kGrowing;
  host.late_rise = rise;
  host.climb_per_step = rise / static_cast<Bytes>(2 * quarter);
  host.is_uneven = true;
  host.split = {.shares = {}, .cause = recompiling};
}

// `starts` are the times at which the steps begin.
HostGrowth judge_over(const AgentReport& agent, const std::optional<Cause>& remaking, std::span<const Time> starts) {
  HostGrowth host{agent.peak_rss};
  const std::map<int64_t, HostSample> samples = samples_by_step(agent, starts);
  const auto middle = samples.lower_bound(middle_of(std::ssize(starts)));
  // Too few samples in the second half could not show a climb, and so cannot show that there is none.
  if (samples.size() < kStepsForVerdict || std::distance(middle, samples.end()) <= kFewestRises) return host;

  const auto& [last_step, last] = *samples.rbegin();
  host.verdict = Verdict::kStable;
  host.late_rise = std::max<Bytes>(0, last.outside_pools() - middle->second.outside_pools());
  host.climb_per_step = 0;
  std::optional<Climb> climb;
  if (host.late_rise > std::max<Bytes>(0, last.in_pools - middle->second.in_pools) / kPoolErrorParts)
    climb = find_climb(without_jitter(samples, host.late_rise / kJitterParts), std::ssize(starts));
  if (climb) {
    const bool is_steady = is_sure_level_climb(*climb, false);
    // The second half has no warm-up in it. But a leak with a rhythm, or with none, has to be measured over all of it.
    const bool is_smooth = is_steady && !(climb->period > 1 && climb->late_rises < kRisesOfSmoothClimb);
    const Bytes per_step = is_smooth ? host.late_rise / (last_step - middle->first) : to_size(climb->per_step);
    const Time late = samples.lower_bound((middle->first + last_step) / 2)->second.time;
    const Time start = is_smooth ? middle->second.time : samples.lower_bound(kWarmUpSteps)->second.time;
    host.split = split_growth(agent, remaking, {start, late, last.time}, starts, static_cast<double>(per_step));
    host.is_uneven = !is_steady;
    if (is_steady || do_jumps_add_up(*climb, host)) {
      host.climb_per_step = per_step;
      if (host.late_rise >= kLeastHostLeak) host.verdict = Verdict::kGrowing;
    } else if (raises_doubt(*climb, host.late_rise)) {
      host.verdict = Verdict::kUndecided;
      host.climb_per_step.reset();
    }
    if (host.verdict == Verdict::kStable) host.split = {};
    if (host.verdict != Verdict::kStable) find_host_holder(host, agent, starts);
  }
  if (host.verdict != Verdict::kGrowing && remaking && remaking->is_recompiling())
    judge_recompiling(host, *remaking, samples);
  if (host.verdict != Verdict::kGrowing && !host.held_by) judge_free_bytes(host, agent, starts);
  const Bytes piled_up = last.in_pools - samples.lower_bound(middle->first / 2)->second.in_pools;
  const bool is_of_arrays = may_be_left_by_arrays(host, agent) && host.late_rise <= kMostGapsForEachByte * piled_up;
  if (host.rises() && is_of_arrays) return {agent.peak_rss, Verdict::kStable, 0, 0};
  return host;
}

// A dataset's tensors are outside the pools if the CPU has none, and so are its strings.
bool could_hold(const DatasetBuffer& buffer, Bytes rise) {
  if (!buffer.elements || std::ranges::count(buffer.tensor_bytes, 0) > 0) return true;
  const double each = std::accumulate(buffer.tensor_bytes.begin(), buffer.tensor_bytes.end(), 0.0);
  return to_size(each * static_cast<double>(*buffer.elements)) >= rise;
}

// A cache fills in the first pass.
bool may_fill_datasets_cache(const HostGrowth& host, const AgentReport& agent, const Phases& phases, Time late) {
  const auto is_in_first_pass = [late](const Phase& phase) {
    const bool has_later_pass = phase.rounds.size() > 1 && phase.rounds[1].time.first <= late;
    return phase.children.empty() || !phase.trains || !phase.window().contains(late) || !has_later_pass;
  };
  const auto could_hold_it = [&](const DatasetBuffer& each) {
    return each.is_cache && could_hold(each, host.late_rise);
  };
  return std::ranges::any_of(agent.dataset_buffers, could_hold_it) && std::ranges::all_of(phases.all, is_in_first_pass);
}

// On a CPU, each of XLA's threads keeps the arrays that it has freed in an arena of its own, and with many threads
// those fill for hundreds of steps. Malloc's figures do not show so small a rise: they count free pages that were never
// used.
bool may_fill_xlas_arenas(const HostGrowth& host, const AgentReport& agent) {
  const bool has_line = host.split.cause && !host.split.cause->source.empty();
  if (!may_be_left_by_arrays(host, agent) || has_line) return false;
  return host.late_rise < kLeastDoubtfulRise && std::ranges::any_of(agent.host_samples, [&](const HostSample& sample) {
           return sample.in_threads_arenas >= host.late_rise;
         });
}

void find_excuse(HostGrowth& host, const AgentReport& agent, const Phases& phases, bool is_remaking,
                 std::span<const Time> starts) {
  const std::span<const Time> late = starts.subspan(static_cast<size_t>(middle_of(std::ssize(starts))));
  const Cause cause = host.split.cause.value_or(Cause{CauseKind::kNative});
  const bool is_unexplained = cause.kind == CauseKind::kNative && !is_remaking;
  const bool is_brief = std::ssize(starts) < kStepsOfShortRun && host.late_rise < kLeastDoubtfulRise;
  // A line of Python that runs no op has nothing to do with TensorFlow's caches.
  const bool may_be_tensorflows = is_unexplained && (cause.source.empty() || !cause.op.empty());
  if (is_unexplained && may_fill_datasets_cache(host, agent, phases, late.front())) {
    host.excuse = HostExcuse::kDatasetsCache;
    host.split.cause.reset();
  } else if (((may_be_tensorflows && !agent.is_jax()) || cause.kind == CauseKind::kKernels) &&
             new_shapes_could_explain(host.late_rise, agent, late)) {
    host.excuse = HostExcuse::kNewShapes;
    if (cause.op.empty()) host.split.cause.reset();
    if (cause.op.empty() || cause.kind == CauseKind::kKernels) return;
    // What a function's calls leave behind for each new shape is its kernels.
    host.split.cause = {.kind = CauseKind::kKernels, .source = cause.source, .op = cause.op};
    host.split.shares.kernels = host.split.shares.kernels.value_or(0) + std::exchange(host.split.shares.rest, 0);
  } else if (is_brief && (may_be_tensorflows || cause.kind == CauseKind::kArenasOfThreads)) {
    host.excuse = HostExcuse::kWarmUp;
    host.split.cause.reset();
  } else if (!is_remaking && may_fill_xlas_arenas(host, agent)) {
    host.excuse = HostExcuse::kXlasArenas;
    host.split = {};
  }
}

// Each time another function, as in a test suite. Whether that has an end, the run does not show.
bool keeps_compiling(const HostGrowth& host, const AgentReport& agent, const Steps& steps,
                     std::span<const Time> starts) {
  if (host.held_by && (host.split.holders.empty() || !host.split.holders.front().holder.in_library)) return false;
  const std::span<const Time> late = starts.subspan(starts.size() / 2);
  std::set<std::ptrdiff_t> rounds;
  for (const Remade& function : agent.traced_functions) {
    for (const SpanIndex span : function.spans)
      rounds.insert(std::ranges::upper_bound(late, steps.spans[span].first) - late.begin());
  }
  rounds.erase(0);
  return std::ssize(rounds) >= kFewestRises && std::ssize(rounds) * kStepsForEachNewShape >= std::ssize(late);
}

// Only what goes on once the queue is full counts.
void allow_for_queue(HostGrowth& host, const AgentReport& agent, const Steps& steps, std::span<const Time> starts) {
  constexpr Bytes kPartsOfPaceThatIsLevel = 4;
  const Time full = steps.count() > kStepsThatFillJaxQueue ? steps.start_of(kStepsThatFillJaxQueue) : kNever;
  const std::span<const Time> later(std::ranges::lower_bound(starts, full), starts.end());
  if (2 * later.size() >= starts.size()) return;
  const HostGrowth after = judge_over(agent, std::nullopt, later);
  if (after.verdict == Verdict::kGrowing) return;
  const bool is_level = after.late_rise / std::max<Bytes>(std::ssize(later), 1) <=
                        host.late_rise / std::ssize(starts) / kPartsOfPaceThatIsLevel;
  if (after.verdict == Verdict::kStable && is_level) {
    host = after;
  } else {
    host.excuse = HostExcuse::kQueuedCalls;
    host.split = {};
  }
}

HostGrowth judge_by_clock(const RunClock& clock, const AgentReport& agent, const Steps& steps,
                          const std::optional<Cause>& remaking) {
  // A folded recording may have any number of steps. Of more than this, only every few are looked at.
  constexpr int64_t kMostStepsJudged = int64_t{1} << 21;
  const int64_t stride = clock.size() / kMostStepsJudged + 1;
  std::vector<Time> starts;
  for (int64_t step = 0; step < clock.size(); step += stride) starts.push_back(clock.start_of(step));
  HostGrowth host = judge_over(agent, remaking, starts);
  if (agent.is_jax() && host.rises() && !remaking && keeps_compiling(host, agent, steps, starts)) {
    host.excuse = HostExcuse::kNewPrograms;
    host.split = {};
    host.held_by.reset();
  } else if (agent.is_jax() && host.rises() && is_unheld(host)) {
    allow_for_queue(host, agent, steps, starts);
  }
  if (!clock.counts_steps()) host.climb_per_step.reset();
  if (host.climb_per_step) *host.climb_per_step /= stride;
  if (host.verdict == Verdict::kGrowing && host.excuse == HostExcuse::kNone)
    find_excuse(host, agent, steps.phases, remaking.has_value(), starts);
  if (host.excuse != HostExcuse::kNone) host.verdict = Verdict::kUndecided;
  if (host.verdict == Verdict::kStable) return host;
  host.loop = clock.loop();
  if (host.loop != kNoPhase) host.bytes_per_iteration = host.climb_per_step;
  return host;
}

// As for tensors, it is a leak if one variable's arrays have gained as much in each of a few epochs.
std::optional<HostGrowth> find_equal_rises(const Phases& phases, PhaseIndex index, const AgentReport& agent,
                                           int64_t steps) {
  constexpr double kMostUneven = 0.05;
  const Phase& loop = phases[index];
  std::map<std::string_view, std::map<size_t, const Holding*>> seen;  // By the rounds that were over.
  for (const HolderScan& scan : scans_from(loop.window().first, loop.window().last, agent)) {
    const auto begun =
        std::ranges::upper_bound(loop.rounds, scan.time, {}, [](const Round& each) { return each.time.first; });
    const size_t over = (begun == loop.rounds.end() ? loop.iterations_in_rounds() : begun->ordinal) -
                        (scan.time < loop.window().last ? 1 : 0);
    for (const Holding& holding : scan.holdings) seen[holding.path].try_emplace(over, &holding);
  }
  std::optional<HostGrowth> found;
  for (const auto& [path, by_round] : seen) {
    const auto& [last_round, last] = *by_round.rbegin();
    const Bytes at_first = by_round.begin()->first == 0 ? by_round.begin()->second->array_bytes : 0;
    const Bytes gain = last->array_bytes - at_first;
    if (last_round < kFewestRises || last->share_filled || gain < 2 * kLeastHostLeak) continue;
    const Bytes each = gain / static_cast<Bytes>(last_round);
    const auto is_on_line = [&](const auto& point) {
      const Bytes off = point.second->array_bytes - at_first - each * static_cast<Bytes>(point.first);
      return static_cast<double>(std::abs(off)) <= kMostUneven * static_cast<double>(each);
    };
    const size_t later_points = by_round.size() - by_round.count(0);
    if (later_points < 2 || !std::ranges::all_of(by_round, is_on_line) || (found && gain <= found->leaked())) continue;
    const Bytes per_step = each * loop.iterations / std::max(steps, loop.iterations);
    found = {agent.peak_rss, Verdict::kGrowing, gain / 2, per_step, std::string(path), index, each};
    found->split.cause = Cause{CauseKind::kUsersContainer};
  }
  return found;
}

void add_last_rise(HostGrowth& host, const LastRise& rise, const AgentReport& agent) {
  if (rise.is_of_tensors() || (host.rises() && rise.outside_pools <= 2 * host.late_rise)) return;
  if (host.verdict != Verdict::kGrowing) {
    host = {agent.peak_rss, Verdict::kUndecided, rise.outside_pools};
    host.excuse = HostExcuse::kLastRise;
  }
  host.last_rise = rise;
  for (const DatasetBuffer& buffer : agent.dataset_buffers) {
    if (rise.op_source && could_hold(buffer, rise.outside_pools)) host.buffer_source = buffer.source;
  }
}

// Growth, then a doubt with a rise behind it, then the steps' own verdict.
bool is_worse(const HostGrowth& a, const HostGrowth& b) {
  const auto rank = [](const HostGrowth& host) {
    const bool grows = host.verdict == Verdict::kGrowing;
    return std::tuple(grows, host.is_in_doubt(), host.bound.has_value(), host.verdict == Verdict::kStable,
                      host.kept_free, host.climb_per_step.value_or(0));
  };
  return rank(a) > rank(b);
}

}  // namespace

std::optional<Bytes> HostGrowth::bytes_per_step() const {
  if (verdict == Verdict::kStable) return 0;
  return climb_per_step;
}

bool fits_in_machine(Bytes more, const AgentReport& agent) {
  return agent.peak_rss + more <= agent.machine_memory.value_or(2 * kMaxBytes);
}

std::optional<HostGrowth> judge_host(const AgentReport& agent, const Steps& steps) {
  if (agent.peak_rss == 0) return std::nullopt;
  const Phases& phases = steps.phases;
  const std::optional<Cause> remaking = find_remaking(agent, steps);
  HostGrowth worst{agent.peak_rss};
  for (const RunClock& clock : clocks_of(steps)) {
    const PhaseIndex loop = clock.loop();
    const bool is_of_steps = loop == kNoPhase || phases[loop].gives_steps;
    // What a loop inside training keeps, the steps show.
    if (!is_of_steps && (phases[phases.outermost_loop(loop)].trains || prepares_for_training(phases, loop))) continue;
    HostGrowth host = judge_by_clock(clock, agent, steps, remaking);
    if (!is_of_steps && host.verdict != Verdict::kGrowing && host.excuse == HostExcuse::kNone) continue;
    if (!is_of_steps && is_beside_training(phases, loop)) {
      host.verdict = Verdict::kUndecided;
      host.climb_per_step.reset();
      host.excuse = HostExcuse::kGathersResults;
    }
    if (is_worse(host, worst)) worst = std::move(host);
  }
  for (PhaseIndex loop = 0; loop < phases.size() && worst.verdict != Verdict::kGrowing; ++loop) {
    if (!is_outer_loop(phases, loop) || prepares_for_training(phases, loop)) continue;
    worst = find_equal_rises(phases, loop, agent, steps.count()).value_or(worst);
  }
  if (agent.last_rise) add_last_rise(worst, *agent.last_rise, agent);
  return worst;
}

}  // namespace mlog
