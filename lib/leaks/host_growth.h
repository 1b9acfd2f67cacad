// What the agent's facts show beyond the tensors: the cause of some growth, and whether the process's own memory grows
// outside TensorFlow's allocators. docs/verdicts.md gives the rules in words.
#pragma once

#include <optional>
#include <string>

#include "leaks/leak_site.h"
#include "model/run.h"
#include "model/steps.h"

namespace mlog {

enum class CauseKind : uint8_t { kModelsInLoop, kRetracing, kInputPipeline };

struct Cause {
  CauseKind kind;
  std::string function;  // For kRetracing.
  std::string source;    // Where the model is made, the function called, or the dataset's element made.
  int64_t times;         // In so many different steps; for a dataset, its buffers.
};

// Each new model also traces its functions anew, so the models go first.
std::optional<Cause> find_cause(const AgentReport& agent, const Steps& steps);

// Python's caches and malloc's arenas creep up by a few megabytes in a healthy job. Less than this in the second half
// of a run is not called a leak.
constexpr Bytes kLeastHostLeak = 4 * kMiB;

struct HostGrowth {
  Bytes peak_rss = 0;
  Verdict verdict = Verdict::kUndecided;
  Bytes late_rise = 0;  // In the second half of the run. 0 if that is too short to tell.
  // Of a steady climb, also of one that is too small to be called a leak. 0 without one; absent if it is not known.
  std::optional<Bytes> climb_per_step{};
  std::optional<std::string> held_by{};
  PhaseIndex loop = kNoPhase;  // That it rises in, unless that is all the steps.
  std::optional<Bytes> bytes_per_iteration{};
  std::optional<Bytes> bound{};      // Of the arrays that explain the rise.
  bool is_beside_training = false;   // It rises in a loop that may only gather its results.
  bool may_be_kernel_cache = false;  // It climbs while tensors keep coming in new shapes.

  bool is_in_doubt() const { return verdict == Verdict::kUndecided && late_rise > 0; }
  std::optional<Bytes> bytes_per_step() const;
};

// Whether the process could take so much more. It is taken to, if the machine's memory is not known.
bool fits_in_machine(Bytes more, const AgentReport& agent);

// Nothing unless the agent has sampled it.
std::optional<HostGrowth> judge_host(const AgentReport& agent, const Steps& steps);

}  // namespace mlog
