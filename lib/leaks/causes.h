// Why memory grows. For tensors that is something which the job makes again and again. For the rest of the process it
// is what the agent has measured: the growth is split into parts, and a part is the cause if it is over half.
// docs/verdicts.md gives the rules in words.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/run.h"
#include "model/steps.h"

namespace mlog {

// Several of these share a `kind` in JSON, and differ in their remedy.
enum class CauseKind : uint8_t {
  kModelsInLoop,
  kRetracing,
  kRetracingForArguments,  // The function itself is made once.
  kRecompiling,
  kRecompilingModels,
  kInputPipeline,
  kUsersContainer,
  kSharedMemory,        // In a container of the user's.
  kLibraryKeepsModels,  // Their graphs.
  kLibraryKeepsGraphs,
  kLibraryKeepsPythonFunctions,
  kGrowingGraph,
  kLibrarysContainer,
  kGarbage,
  kKernelsOfSeeds,
  kKernelsOfPythonFunctions,
  kKernelsOfDatasets,
  kKernelsOfKerassDatasets,
  kKernels,
  kArenasOfThreads,
  kGapsInMainArena,
  kNative,
};

struct Cause {
  CauseKind kind;
  std::string function{};  // That is retraced.
  std::string source{};    // Where the model is made, the function called, or the memory made or added.
  // In so many different steps; for a dataset, its buffers.
  std::optional<int64_t> times{};
  std::string op{};     // That leaves the memory behind.
  CallChange change{};  // For which JAX compiles.

  bool is_recompiling() const { return kind == CauseKind::kRecompiling || kind == CauseKind::kRecompilingModels; }
};

// Each new model also traces its functions anew, so the models go first.
std::optional<Cause> find_remaking(const AgentReport& agent, const Steps& steps);

constexpr double kShareOfCause = 0.5;

// Parts of the growth, from 0 to 1. One that is absent was not measured, and is in `rest`.
struct HostShares {
  std::optional<double> reachable{};
  std::optional<double> garbage{};
  std::optional<double> kernels{};
  std::optional<double> free{};
  double rest = 1;
};

struct HolderShare {
  HeapHolder holder;
  double share = 0;
  Cause cause;  // If it is to blame.
};

struct HostSplit {
  HostShares shares;
  std::vector<HolderShare> holders{};  // Largest first.
  std::optional<Cause> cause{};

  // By containers, of which the first gives the cause.
  bool is_held() const { return cause && shares.reachable > kShareOfCause && !holders.empty(); }
  bool was_walked() const { return shares.reachable.has_value(); }
};

// The samples in which the process's memory has grown: from the level at `start`, to the mean from `late` to `end`.
struct GrowthWindow {
  Time start = 0;
  Time late = 0;
  Time end = 0;
};

// The share of free bytes that malloc keeps, and the cause if that is over half.
HostSplit split_by_malloc(const AgentReport& agent, GrowthWindow window);
// With the rest split as it was between two walks. `starts` are the times at which the steps begin, and `per_step` is
// the pace that the walks have to explain.
HostSplit split_growth(const AgentReport& agent, const std::optional<Cause>& remaking, GrowthWindow window,
                       std::span<const Time> starts, double per_step);

}  // namespace mlog
