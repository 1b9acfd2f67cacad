#include "analyze/budget.h"

#include <algorithm>

namespace mlog {

RuleStatus RuleResult::status() const {
  if (doubt || !actual || !limit) return RuleStatus::kUndecided;
  if (*actual > *limit) return RuleStatus::kFailed;
  return RuleStatus::kPassed;
}

RuleStatus worst_status(std::span<const RuleResult> results) {
  RuleStatus worst = RuleStatus::kPassed;
  for (const RuleResult& result : results) worst = std::max(worst, result.status());
  return worst;
}

std::optional<Warning> job_failure(std::span<const LoggedFailure> failures, int64_t run,
                                   const std::optional<Capture>& capture) {
  if (std::ranges::find(failures, run, &LoggedFailure::run) != failures.end()) {
    return Warning{Anomaly::kJobFailed, 1, seen::OutOfMemory{}};
  }
  if (capture && capture->end && capture->end->exit_code != 0) {
    return Warning{Anomaly::kJobFailed, 1, seen::ExitStatus{capture->end->exit_code}};
  }
  return std::nullopt;
}

}  // namespace mlog
