// Whether the process's own memory grows, outside TensorFlow's allocators. docs/verdicts.md gives the rules in words.
#pragma once

#include <optional>
#include <string>

#include "leaks/causes.h"
#include "leaks/leak_site.h"
#include "model/run.h"
#include "model/steps.h"

namespace mlog {

// Python's caches and malloc's arenas creep up by a few megabytes in a healthy job. Less than this in the second half
// of a run is not called a leak.
constexpr Bytes kLeastHostLeak = 4 * kMiB;

// What a climb may be, other than a leak.
enum class HostExcuse : uint8_t {
  kNone,
  kGathersResults,  // It is in a loop beside training.
  kNewShapes,       // TensorFlow caches a kernel for each, up to a limit.
  kDatasetsCache,   // It is in the first pass over the data.
  kMayBeTrimmed,    // The job seems to keep its holder to some length.
  kWarmUp,          // It is small, and the run is short.
  kQueuedCalls,     // It is in the first steps, while JAX's queue fills.
  kXlasArenas,      // It is small, and XLA's threads keep more than that in malloc.
  kNewPrograms,     // JAX compiles other functions all the time.
  kLastRise,        // It is one rise, in which the process was killed.
};

struct HostGrowth {
  Bytes peak_rss = 0;
  Verdict verdict = Verdict::kUndecided;
  Bytes late_rise = 0;  // In the second half of the run. 0 if that is too short to tell.
  // Of a steady climb, also of one that is too small to be called a leak. 0 without one; absent if it is not known.
  std::optional<Bytes> climb_per_step{};
  std::optional<std::string> held_by{};
  PhaseIndex loop = kNoPhase;  // That it rises in, unless that is all the steps.
  std::optional<Bytes> bytes_per_iteration{};
  std::optional<Bytes> bound{};  // Of what explains the rise.
  HostExcuse excuse = HostExcuse::kNone;
  bool is_uneven = false;  // It rises in jumps, and its rate is an average.
  // Of a rise. A cause beside a stable verdict is of free bytes that have levelled off, and `kept_free` has them.
  HostSplit split{};
  Bytes kept_free = 0;
  // If it is larger than the growth before it.
  std::optional<LastRise> last_rise{};
  std::optional<std::string> buffer_source{};  // Of a dataset's buffer that has room for that.

  bool is_in_doubt() const { return verdict == Verdict::kUndecided && late_rise > 0; }
  bool rises() const { return verdict == Verdict::kGrowing || is_in_doubt(); }
  std::optional<Bytes> bytes_per_step() const;
  // Over the whole run, at the pace of its second half. 0 unless it is growing.
  Bytes leaked() const { return verdict == Verdict::kGrowing ? 2 * late_rise : 0; }
};

// Whether the process could take so much more. It is taken to, if the machine's memory is not known.
bool fits_in_machine(Bytes more, const AgentReport& agent);

// Nothing unless the agent has sampled it.
std::optional<HostGrowth> judge_host(const AgentReport& agent, const Steps& steps);

}  // namespace mlog
