#include "analyze/leak_rules.h"

#include <algorithm>
#include <limits>

namespace mlog {
namespace {

std::vector<RuleResult> unjudged_leak_rules(const Budget& budget) {
  std::vector<RuleResult> rules;
  if (budget.no_leaks) rules.push_back({Rule::kNoLeaks, budget.allocator, 0});
  if (budget.max_leak_per_step) rules.push_back({Rule::kMaxLeakPerStep, budget.allocator, budget.max_leak_per_step});
  return rules;
}

bool is_ignored(const LeakSite& site, const Budget& budget, const Names& names) {
  const auto matches = [&](KernelId kernel) {
    if (kernel.empty()) return false;
    return std::ranges::any_of(budget.ignored_kernels,
                               [&](const Pattern& pattern) { return pattern.found_in(names[kernel]); });
  };
  if (std::ranges::all_of(site.kernels, matches)) return true;
  return site.kernels.size() == 1 && matches(site.typical().later_name);
}

// A rise that was seen over the steps cannot have been faster than all at once.
double most_it_could_leak_per_step(const LeakSite& undecided) {
  const bool was_measured = undecided.evidence.rises > 0 && undecided.evidence.since_step;
  if (!was_measured) return std::numeric_limits<double>::infinity();
  return static_cast<double>(undecided.evidence.rise);
}

void judge_leak_rule(RuleResult& result, const Budget& budget, const Leaks& leaks, const Names& names) {
  const LeakSite* undecided = nullptr;
  double doubtful_per_step = 0;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() == Verdict::kStable) continue;
    if (is_ignored(site, budget, names)) {
      result.ignored.push_back(names[site.kernel()]);
    } else if (site.verdict() == Verdict::kUndecided) {
      if (undecided == nullptr) undecided = &site;
      doubtful_per_step += most_it_could_leak_per_step(site);
    } else {
      result.leaked += site.bytes;
      if (site.bytes_per_step) {
        result.leaked_per_step = std::min(result.leaked_per_step.value_or(0) + *site.bytes_per_step, kMaxBytes);
      }
      if (result.culprits.empty()) result.step = site.evidence.since_step;
      if (result.culprits.size() == kMostCulprits) continue;
      result.culprits.push_back(
          {names[site.kernel()], site.bytes_per_step.value_or(site.bytes), site.place(names), site.held_by});
    }
  }
  result.host = leaks.host;
  result.cause = leaks.cause;
  result.actual = result.leaked;
  if (result.rule == Rule::kMaxLeakPerStep) result.actual = result.leaked_per_step.value_or(0);
  if (result.rule == Rule::kMaxLeakPerStep && result.leaked > 0 && !result.leaked_per_step) {
    result.actual.reset();
    result.doubt = doubt::NoRateWithoutSteps{};
  }
  if (undecided == nullptr || result.status() != RuleStatus::kPassed) return;
  const auto room = static_cast<double>(result.limit.value_or(0) - result.actual.value_or(0));
  if (doubtful_per_step > room) result.doubt = why_undecided(*undecided, names);
}

}  // namespace

std::vector<RuleResult> judge_leak_rules(const Budget& budget, const Leaks& leaks, const Names& names) {
  std::vector<RuleResult> results = unjudged_leak_rules(budget);
  for (RuleResult& result : results) judge_leak_rule(result, budget, leaks, names);
  return results;
}

std::vector<RuleResult> decline_leak_rules(const Budget& budget, const Doubt& why) {
  std::vector<RuleResult> results = unjudged_leak_rules(budget);
  for (RuleResult& result : results) result.doubt = why;
  return results;
}

}  // namespace mlog
