#include "analyze/peak_rules.h"

#include <algorithm>
#include <set>

#include "analyze/peak_contents.h"
#include "base/unicode.h"

namespace mlog {
namespace {

// The kernels that hold the most more than before.
std::vector<Culprit> culprits_of(const PeakProfile& now, const PeakProfile& before) {
  std::vector<Culprit> culprits;
  for (const auto& [kernel, bytes] : now.by_kernel) {
    Bytes increase = bytes;
    if (const auto earlier = before.by_kernel.find(kernel); earlier != before.by_kernel.end()) {
      increase -= earlier->second;
    }
    if (increase > 0) culprits.push_back({kernel, increase});
  }
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::bytes);
  if (culprits.size() > kMostCulprits) culprits.resize(kMostCulprits);
  return culprits;
}

Bytes raised_limit(Bytes baseline, const Allowance& allowance) {
  // Keeps 5% of a round number from falling a byte short.
  constexpr long double kNudge = 1e-4L;
  if (!allowance.percent) return baseline + allowance.bytes;
  const long double increase = static_cast<long double>(baseline) * *allowance.percent / 100 + kNudge;
  return baseline + static_cast<Bytes>(std::min<long double>(increase, kMaxBytes));
}

}  // namespace

std::vector<RuleResult> PeakRules::judge() const {
  std::vector<RuleResult> results;
  for (const PeakLimit& limit : budget_.max_peaks) {
    AllocatorNames allocators{limit.allocator};
    if (!limit.allocator) allocators = each_allocator();
    for (const auto& name : allocators) results.push_back(judge_peak(Rule::kMaxPeak, name, limit.bytes, {}));
  }
  if (budget_.baseline) judge_increases(*budget_.baseline, results);
  return results;
}

std::variant<Baseline, Doubt> PeakRules::as_baseline() const {
  if (const auto loss = doubts_.about_completeness(); loss && !budget_.allow_truncated) return *loss;
  Baseline baseline;
  baseline.warm_up = budget_.warm_up;
  for (const std::optional<std::string>& name : each_allocator()) {
    if (const auto found = doubts_.about_peak(name, budget_.warm_up)) return *found;
    const AllocatorId allocator = known_allocator(name);
    baseline.allocators[valid_utf8(names_[allocator])] = profile_of(allocator);
  }
  return baseline;
}

// Never empty, so that a log without allocators is declined in place of passing unasked.
PeakRules::AllocatorNames PeakRules::each_allocator() const {
  if (budget_.allocator || accounts_.reported.empty()) return {budget_.allocator};
  const std::vector<std::string> names = accounts_.list_names(names_);
  return {names.begin(), names.end()};
}

// An allocator on one side only is no pass: the job may have moved to another device.
void PeakRules::judge_increases(const Baseline& baseline, std::vector<RuleResult>& results) const {
  const AllocatorNames own = each_allocator();
  std::set<std::optional<std::string>> names(own.begin(), own.end());
  if (!budget_.allocator) {
    for (const auto& [name, peak] : baseline.allocators) names.insert(name);
  }
  for (const std::optional<std::string>& name : names) {
    if (!name || !baseline.allocators.contains(*name)) {
      results.push_back(
          {.rule = Rule::kMaxIncrease, .allocator = name, .doubt = doubt::NotInBaseline{name.value_or("")}});
      continue;
    }
    const PeakProfile& before = baseline.allocators.at(*name);
    results.push_back(judge_peak(Rule::kMaxIncrease, name, raised_limit(before.bytes, budget_.max_increase), before));
    results.back().baseline_peak = before.bytes;
  }
}

RuleResult PeakRules::judge_peak(Rule rule, const std::optional<std::string>& name, Bytes limit,
                                 const PeakProfile& before) const {
  RuleResult result{.rule = rule, .allocator = name, .limit = limit};
  result.doubt = doubts_.about_peak(name, budget_.warm_up);
  if (result.doubt) return result;
  const AllocatorId allocator = known_allocator(name);
  result.actual = accounts_[allocator].peak.bytes;
  result.step = steps_.number_of(peak_step(accounts_[allocator], steps_));
  if (result.status() == RuleStatus::kFailed) result.culprits = culprits_of(profile_of(allocator), before);
  return result;
}

// For a name whose peak is not in doubt.
AllocatorId PeakRules::known_allocator(const std::optional<std::string>& name) const {
  return accounts_.find(name.value(), names_).value();
}

PeakProfile PeakRules::profile_of(AllocatorId allocator) const {
  PeakProfile profile{accounts_[allocator].peak.bytes};
  for (const Buffer* buffer : buffers_at_peak(allocator, accounts_[allocator], buffers_)) {
    profile.by_kernel[valid_utf8(names_[buffer->kernel])] += buffer->bytes;
  }
  return profile;
}

}  // namespace mlog
