#include "check/rules.h"

#include <algorithm>
#include <limits>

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

std::vector<RuleResult> judge_host_rules(const Budget& budget, const AgentReport& agent, const Steps& steps) {
  std::vector<RuleResult> results;
  if (budget.max_rss) results.push_back({.rule = Rule::kMaxRss, .limit = budget.max_rss});
  if (budget.max_rss_growth) results.push_back({.rule = Rule::kMaxRssGrowth, .limit = budget.max_rss_growth});
  for (RuleResult& result : results) {
    result.host = judge_host(agent, steps);
    if (!result.host) {
      result.doubt = doubt::NoHostSamples{};
    } else if (result.rule == Rule::kMaxRss) {
      result.actual = result.host->peak_rss;
    } else {
      judge_rss_growth(result, *result.host);
      if (result.status() == RuleStatus::kFailed) result.cause = find_cause(agent, steps);
    }
  }
  return results;
}

namespace {

std::vector<RuleResult> judge_growth(const Budget& budget, const Names& names, const Steps& steps,
                                     const Accounts& accounts, const Lifetimes& lifetimes, const AgentReport& agent,
                                     const DoubtFinder& doubts) {
  if (!budget.has_leak_rule()) return {};
  if (const std::optional<Doubt> why = doubts.about_growth(budget.allocator)) return decline_leak_rules(budget, *why);
  Selection::Limits limits;
  if (budget.allocator) limits.allocator = accounts.find(*budget.allocator, names);
  const Selection selection(names, steps, accounts, limits);
  const Leaks leaks = find_leaks(names, steps, accounts, lifetimes, agent, selection, std::nullopt);
  if (doubt_if<doubt::NoBuffers>(leaks.doubt) != nullptr) return decline_leak_rules(budget, doubt::NoBuffers{});
  return judge_leak_rules(budget, leaks, names);
}

}  // namespace

std::vector<RuleResult> judge_rules(const Budget& budget, const Names& names, const Steps& steps,
                                    const Accounts& accounts, const Lifetimes& lifetimes, const AgentReport& agent,
                                    const DoubtFinder& doubts) {
  std::vector<RuleResult> results = PeakRules(budget, names, steps, accounts, lifetimes.buffers, doubts).judge();
  std::ranges::move(judge_growth(budget, names, steps, accounts, lifetimes, agent, doubts),
                    std::back_inserter(results));
  std::ranges::move(judge_host_rules(budget, agent, steps), std::back_inserter(results));
  if (budget.allow_truncated) return results;
  // A part of a log can break a rule, but cannot show that it holds.
  for (RuleResult& result : results) {
    if (result.status() == RuleStatus::kPassed) result.doubt = doubts.about_completeness();
  }
  return results;
}

std::optional<Warning> job_failure(std::span<const LoggedFailure> failures, int64_t run,
                                   const std::optional<Capture>& capture) {
  std::optional<int> status;
  if (capture && capture->finished()) status = capture->end.value_or(CaptureEnd{}).exit_code;
  const auto is_real = [&](const LoggedFailure& logged) {
    if (logged.run != run) return false;
    // A job's own words are not enough to overrule a budget that it has kept.
    if (logged.has_error(ErrorKind::kUnknownWords)) return status.value_or(0) != 0;
    // With its trace on, the allocator also prints a dump for scratch memory that a kernel can do without.
    return logged.error || status != 0;
  };
  if (std::ranges::any_of(failures, is_real)) return Warning{Anomaly::kJobFailed, 1, seen::OutOfMemory{}};
  if (status.value_or(0) == 0) return std::nullopt;
  return Warning{Anomaly::kJobFailed, 1, seen::ExitStatus{status.value_or(0)}};
}

// Which rules there are depends on the allocators, so they are those of a run with none.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error) {
  const Names names;
  const Steps steps;
  const Accounts accounts;
  const Warnings warnings;
  std::vector<RuleResult> results =
      judge_rules(budget, names, steps, accounts, {}, {}, DoubtFinder(names, steps, accounts, warnings));
  for (RuleResult& result : results) result.doubt = doubt::UnusableLog{error};
  return results;
}

}  // namespace mlog
