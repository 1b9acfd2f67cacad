// Why a log cannot support an answer. "No leak" and "passed" need evidence too, so each question that gives a verdict
// has a place for one of these.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/variant.h"
#include "model/run.h"
#include "model/warning.h"

namespace mlog {

namespace doubt {

struct UntrustedLog {
  Warning warning;
};
struct LostInput {
  Warning warning;
};
struct UnusableLog {
  std::string error;
};
struct NoSuchAllocator {
  std::optional<std::string> wanted;  // Absent: any would have done.
  std::vector<std::string> known;
};
struct NotInBaseline {
  std::string allocator;
};
struct NoAllocationIds {
  std::string allocator;
};
struct NoBuffers {};
struct TooFewSteps {
  size_t steps;
  bool needs_marker;  // The loop, if there is one, is not what was taken for steps.
  bool only_builds_model = false;
  bool is_profile = false;
};
struct AllWarmUp {
  size_t warm_up;
  size_t steps;
};
struct PileWithoutFrees {
  std::string kernel;
};
struct PileAfterLastStep {
  std::string kernel;
  Bytes bytes;
  Place place{};
  std::optional<std::string> held_by{};
};
struct UnclearRise {
  std::string kernel;
  size_t kernels;
  Bytes rise;
  bool needs_marker;
};
struct NoRateWithoutSteps {};
struct PeakIsLowerBound {
  Warning warning;
};
// The allocator's own figure is over the limit, but may be from the warm-up.
struct UnplacedPeak {
  Bytes reported;
};
struct BaselineLacksOwnPeak {
  Bytes reported;
};
struct NoHostSamples {};
struct UnclearHostRise {
  Bytes rise;  // 0: the run is too short to tell.
};
struct CacheOfUnknownSize {
  Bytes bytes;
};
struct HookOff {
  std::string hook;
};
struct StoppedBeforeTraining {};
struct JobFailed {
  Warning warning;
};

}  // namespace doubt

using AnyDoubt =
    std::variant<doubt::UntrustedLog, doubt::LostInput, doubt::UnusableLog, doubt::NoSuchAllocator,
                 doubt::NotInBaseline, doubt::NoAllocationIds, doubt::NoBuffers, doubt::TooFewSteps, doubt::AllWarmUp,
                 doubt::PileWithoutFrees, doubt::PileAfterLastStep, doubt::UnclearRise, doubt::NoRateWithoutSteps,
                 doubt::PeakIsLowerBound, doubt::UnplacedPeak, doubt::BaselineLacksOwnPeak, doubt::JobFailed,
                 doubt::NoHostSamples, doubt::UnclearHostRise, doubt::CacheOfUnknownSize, doubt::HookOff,
                 doubt::StoppedBeforeTraining>;
extern template struct CompiledOnce<AnyDoubt>;
using Doubt = CompiledOnce<AnyDoubt>;

// Null unless there is a doubt, and it is of this kind.
template <typename Kind>
const Kind* doubt_if(const std::optional<Doubt>& found) {
  if (!found) return nullptr;
  return std::get_if<Kind>(&*found);
}

// Each finds the first reason, if there is one, not to believe a figure of a run.

// One allocator's peak after the first `warm_up` steps.
std::optional<Doubt> doubt_about_peak(const Run& run, const std::optional<std::string>& allocator, size_t warm_up);
// The absence of growth, on one allocator or on all.
std::optional<Doubt> doubt_about_growth(const Run& run, const std::optional<std::string>& allocator);
// Anything that rests on the agent's word on the loops, or on its samples of the RSS.
std::optional<Doubt> doubt_about_loops(const Run& run);
std::optional<Doubt> doubt_about_host(const Run& run);
// Anything that training might have changed.
std::optional<Doubt> doubt_about_training(const Run& run);

// A phrase: "the log shows no steps".
std::string describe_doubt(const Doubt& why);
// The next step, as a sentence. Empty if the phrase or its warning has it.
std::string_view remedy_for(const Doubt& why);
// For a gate: a whole sentence, with the warning's code or the next step.
std::string reason_to_decline(const Doubt& why);

}  // namespace mlog
