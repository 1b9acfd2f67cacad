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

}  // namespace mlog
