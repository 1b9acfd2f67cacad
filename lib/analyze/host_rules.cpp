#include "analyze/host_rules.h"

namespace mlog {
namespace {

void judge_rss_growth(RuleResult& result, const HostGrowth& host) {
  if (host.verdict == Verdict::kGrowing && !host.climb_per_step) {
    result.doubt = doubt::NoRateWithoutSteps{};
    return;
  }
  if (host.verdict == Verdict::kUndecided && !host.climb_per_step) {
    result.doubt = doubt::UnclearHostRise{host.late_rise};
    return;
  }
  result.actual = host.climb_per_step.value_or(0);
  // A climb that is not called a leak cannot fail the rule, but neither does it show that it holds.
  if (host.verdict != Verdict::kGrowing && result.actual > result.limit) {
    result.doubt = doubt::UnclearHostRise{host.late_rise};
  }
}

}  // namespace

std::vector<RuleResult> judge_host_rules(const Budget& budget, const InsideView& inside, const Steps& steps) {
  std::vector<RuleResult> results;
  if (budget.max_rss) results.push_back({.rule = Rule::kMaxRss, .limit = budget.max_rss});
  if (budget.max_rss_growth) results.push_back({.rule = Rule::kMaxRssGrowth, .limit = budget.max_rss_growth});
  for (RuleResult& result : results) {
    result.host = judge_host(inside, steps);
    if (!result.host) {
      result.doubt = doubt::NoHostSamples{};
    } else if (result.rule == Rule::kMaxRss) {
      result.actual = result.host->peak_rss;
    } else {
      judge_rss_growth(result, *result.host);
      if (result.status() == RuleStatus::kFailed) result.cause = find_cause(inside, steps);
    }
  }
  return results;
}

}  // namespace mlog
