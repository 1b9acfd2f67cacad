#include "analyze/budget.h"

#include <algorithm>

#include "tf/allocators.h"

namespace mlog {

Budget Budget::for_allocators(std::span<const std::string> present) const {
  Budget named = *this;
  if (allocator) named.allocator = allocator_meant(*allocator, present);
  for (PeakLimit& limit : named.max_peaks) {
    if (limit.allocator) limit.allocator = allocator_meant(*limit.allocator, present);
  }
  if (!baseline) return named;
  Baseline& peaks = named.baseline.emplace(Baseline{{}, baseline->warm_up});
  for (const auto& [name, peak] : baseline->allocators) {
    const std::string meant = allocator_meant(name, present);
    // oneDNN's own figure is for its large buffers alone.
    peaks.merge({{{meant, meant == name ? peak : PeakProfile{peak.bytes, peak.by_kernel, std::nullopt, true}}}});
  }
  return named;
}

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
