// Why a log cannot support an answer. view/doubt_words.h puts each reason into words.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/variant.h"
#include "model/account.h"
#include "model/steps.h"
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
struct JobFailed {
  Warning warning;
};

}  // namespace doubt

using AnyDoubt = std::variant<doubt::UntrustedLog, doubt::LostInput, doubt::UnusableLog, doubt::NoSuchAllocator,
                           doubt::NotInBaseline, doubt::NoAllocationIds, doubt::NoBuffers, doubt::TooFewSteps,
                           doubt::AllWarmUp, doubt::PileWithoutFrees, doubt::PileAfterLastStep, doubt::UnclearRise,
                           doubt::NoRateWithoutSteps, doubt::PeakIsLowerBound, doubt::UnplacedPeak,
                           doubt::BaselineLacksOwnPeak, doubt::JobFailed, doubt::NoHostSamples, doubt::UnclearHostRise>;
extern template struct CompiledOnce<AnyDoubt>;
using Doubt = CompiledOnce<AnyDoubt>;

// Null unless there is a doubt, and it is of this kind.
template <typename Kind>
const Kind* doubt_if(const std::optional<Doubt>& found) {
  if (!found) return nullptr;
  return std::get_if<Kind>(&*found);
}

// Finds the first reason, if there is one, not to believe a run's figures.
class DoubtFinder {
 public:
  DoubtFinder(const Names& names, const Steps& steps, const Accounts& accounts, const Warnings& warnings)
      : names_(names), steps_(steps), accounts_(accounts), warnings_(warnings) {}

  // Of one allocator's peak after the first `warm_up` steps.
  std::optional<Doubt> about_peak(const std::optional<std::string>& allocator, size_t warm_up) const;
  // Of the absence of growth, on one allocator or on all.
  std::optional<Doubt> about_growth(const std::optional<std::string>& allocator) const;
  // Of a peak being under a limit, where the log shows only a part of it.
  std::optional<Doubt> about_unseen_memory(const std::string& allocator) const;
  // Of anything that the rest of the log, or of the job, might have changed.
  std::optional<Doubt> about_completeness() const;

 private:
  std::optional<Doubt> from_warnings(const std::optional<std::string>& allocator, bool needs_steps) const;

  const Names& names_;
  const Steps& steps_;
  const Accounts& accounts_;
  const Warnings& warnings_;
};

}  // namespace mlog
