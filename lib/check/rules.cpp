#include "check/rules.h"

#include <algorithm>
#include <limits>
#include <set>

#include "leaks/by_loop.h"
#include "leaks/leaks.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

bool ignores(const Budget& budget, const std::string& name) {
  return !name.empty() && std::ranges::any_of(budget.ignored, [&](const Pattern& each) { return each.found_in(name); });
}

bool is_ignored(const LeakSite& site, const Budget& budget, const Names& names) {
  const auto matches = [&](const std::string& name) { return ignores(budget, name); };
  if (matches(site.held_by.value_or(""))) return true;
  if (site.kernels.size() == 1 && matches(names[site.typical().later_name])) return true;
  if (std::ranges::all_of(site.kernels, [&](KernelId kernel) { return matches(names[kernel]); })) return true;
  // A row may have buffers from several lines, and all must be excused.
  std::set<PlaceId> places;
  for (const Buffer* buffer : site.buffers) places.insert(buffer->place);
  return std::ranges::all_of(places,
                             [&](PlaceId each) { return matches(names[each].source) || matches(names[each].layer); });
}

// A rise that was seen over the steps cannot have been faster than all at once.
double most_it_could_leak_per_step(const LeakSite& undecided) {
  const bool was_measured = undecided.evidence.rises > 0 && undecided.evidence.since_step;
  if (!was_measured) return std::numeric_limits<double>::infinity();
  return static_cast<double>(undecided.evidence.rise);
}

// A leak in what was seen breaks a rule, whatever was not.
bool leaves_room_for_proof(const Doubt& why) {
  return std::holds_alternative<doubt::TooFewSteps>(why) || std::holds_alternative<doubt::HookOff>(why) ||
         std::holds_alternative<doubt::StoppedBeforeTraining>(why);
}

void judge_leak_rule(RuleResult& result, const Session& session, const Budget& budget) {
  const std::optional<Doubt> unseen = doubt_about_growth(session.run(), budget.allocator);
  if (unseen && !leaves_room_for_proof(*unseen)) {
    result.doubt = unseen;
    return;
  }
  const Leaks& leaks = leaks_of(session);
  if (doubt_if<doubt::NoBuffers>(leaks.doubt) != nullptr) {
    result.doubt = unseen ? unseen : leaks.doubt;
    return;
  }

  const Names& names = session.names();
  const LeakSite* undecided = nullptr;
  double doubtful_per_step = 0;
  std::vector<const LeakSite*> growing;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() == Verdict::kStable) continue;
    if (is_ignored(site, budget, names)) {
      result.ignored.push_back(names[site.kernel()]);
    } else if (site.verdict() == Verdict::kUndecided) {
      if (undecided == nullptr) undecided = &site;
      doubtful_per_step += most_it_could_leak_per_step(site);
    } else {
      result.leaked += site.bytes;
      growing.push_back(&site);
      if (result.culprits.empty()) result.step = site.evidence.since_step;
      if (result.culprits.size() == kMostCulprits) continue;
      result.culprits.push_back(
          {names[site.kernel()], site.bytes_per_step.value_or(site.bytes), site.place(names), site.held_by});
    }
  }
  result.leaked_per_step = leak_per_step(growing, session.run().steps.phases);
  result.host = leaks.host;
  result.cause = leaks.cause_of_tensors;
  result.actual = result.leaked;
  if (result.rule == Rule::kMaxLeakPerStep) result.actual = result.leaked_per_step.value_or(0);
  if (result.rule == Rule::kMaxLeakPerStep && result.leaked > 0 && !result.leaked_per_step) {
    result.actual.reset();
    result.doubt = doubt::NoRateWithoutSteps{};
  }
  if (unseen && result.status() != RuleStatus::kFailed)
    result = {result.rule, result.allocator, result.limit, {}, unseen};
  if (undecided == nullptr || result.status() != RuleStatus::kPassed) return;
  const auto room = static_cast<double>(result.limit.value_or(0) - result.actual.value_or(0));
  if (doubtful_per_step > room) result.doubt = why_undecided(*undecided, names);
}

// The name by which it is ignored, if that leaves no leak.
std::optional<std::string> ignored_on_host(const HostGrowth& host, const Budget& budget) {
  // The shares are not exact.
  constexpr double kMostShareLeft = 0.2;
  if (!host.split.cause) return std::nullopt;
  const std::string& source = host.split.cause->source;
  if (!ignores(budget, source) && !ignores(budget, host.held_by.value_or(""))) return std::nullopt;
  const HostShares& shares = host.split.shares;
  // A line answers for whatever has no holder. A holder answers only for itself.
  double left = host.held_by && host.split.was_walked() ? shares.rest + shares.kernels.value_or(0) : 0;
  for (const HolderShare& each : host.split.holders) {
    if (!ignores(budget, each.holder.path) && !ignores(budget, each.cause.source)) left += each.share;
  }
  if (left > kMostShareLeft && to_size(left * static_cast<double>(host.late_rise)) >= kLeastHostLeak)
    return std::nullopt;
  return host.held_by.value_or(source);
}

// After the tensors. A log without the agent has no word on the host, and is judged by its tensors alone.
void add_host_to_no_leaks(RuleResult& result, const Session& session, const Budget& budget) {
  const std::optional<HostGrowth>& host = leaks_of(session).host;
  result.covers_host = true;
  result.host = host;
  if (!host) return;
  if (const std::optional<std::string> name = ignored_on_host(*host, budget); name && host->rises()) {
    result.ignored.push_back(*name);
    result.host.reset();
  } else if (host->verdict == Verdict::kGrowing) {
    result.actual = result.actual.value_or(0) + host->leaked();
    result.doubt.reset();
  } else if (result.status() == RuleStatus::kPassed) {
    result.doubt = doubt_about_host(session.run());
    if (!result.doubt && host->verdict == Verdict::kUndecided) result.doubt = doubt::UnclearHostRise{host->late_rise};
  }
}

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

void judge_host_rule(RuleResult& result, const Run& run) {
  result.host = judge_host(run.agent, run.steps);
  if (!result.host) {
    result.doubt = doubt::NoHostSamples{};
  } else if (result.rule == Rule::kMaxRss) {
    result.actual = result.host->peak_rss;
    const Bytes of_others = run.capture ? run.capture->end.value_or(CaptureEnd{}).peak_rss : 0;
    result.is_of_other_process = of_others > result.actual;
    if (result.is_of_other_process) result.actual = of_others;
  } else {
    judge_rss_growth(result, *result.host);
    if (result.status() == RuleStatus::kPassed) result.doubt = doubt_about_loops(run);
  }
  if (result.status() != RuleStatus::kFailed && doubt_about_host(run)) result.doubt = doubt_about_host(run);
}

std::optional<Warning> job_failure(const Run& run) {
  std::optional<int> status;
  if (run.capture && run.capture->finished()) status = run.capture->end.value_or(CaptureEnd{}).exit_code;
  const auto is_real = [&](const LoggedFailure& logged) {
    if (logged.run != run.number) return false;
    // A job's own words are not enough to overrule a budget that it has kept.
    if (logged.has_error(ErrorKind::kUnknownWords)) return status.value_or(0) != 0;
    // With its trace on, the allocator also prints a dump for scratch memory that a kernel can do without.
    return logged.error || status != 0;
  };
  if (std::ranges::any_of(run.failures, is_real)) return Warning{Anomaly::kJobFailed, 1, seen::OutOfMemory{}};
  if (status.value_or(0) != 0) return Warning{Anomaly::kJobFailed, 1, seen::ExitStatus{status.value_or(0)}};
  const int64_t lost = run.capture ? run.capture->end.value_or(CaptureEnd{}).lost_workers : 0;
  if (lost > 0) return Warning{Anomaly::kJobFailed, lost, seen::LostWorkers{}};
  return std::nullopt;
}

}  // namespace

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

Question question_for(const Budget& budget) {
  return {.filters = {.allocator = budget.allocator}, .needs = Needs::kRecordsOrFailures, .warm_up = budget.warm_up};
}

Warnings warnings_for_gate(const Run& run) {
  Warnings warnings = run.warnings;
  if (const std::optional<Warning> failed = job_failure(run)) warnings.push_back(*failed);
  sort_worst_first(warnings);
  return warnings;
}

std::optional<Doubt> doubt_about_completeness(const Run& run) {
  const Warnings warnings = warnings_for_gate(run);
  if (const Warning* loss = find_lost_input(warnings)) return doubt::LostInput{*loss};
  if (const std::optional<Warning> failed = job_failure(run)) return doubt::JobFailed{*failed};
  return doubt_about_training(run);
}

std::vector<RuleResult> judge_rules(const Session& session, const Budget& typed) {
  const Run& run = session.run();
  const Budget budget = typed.for_allocators(run.accounts.list_names(*run.names));
  std::vector<RuleResult> results = judge_peak_rules(session, budget);
  const auto add = [&](RuleResult rule) -> RuleResult& { return results.emplace_back(std::move(rule)); };
  if (budget.no_leaks) judge_leak_rule(add({Rule::kNoLeaks, budget.allocator, 0}), session, budget);
  if (budget.no_leaks && !budget.max_rss_growth && !budget.allocator)
    add_host_to_no_leaks(results.back(), session, budget);
  if (budget.max_leak_per_step)
    judge_leak_rule(add({Rule::kMaxLeakPerStep, budget.allocator, budget.max_leak_per_step}), session, budget);
  if (budget.max_rss) judge_host_rule(add({.rule = Rule::kMaxRss, .limit = budget.max_rss}), run);
  if (budget.max_rss_growth) judge_host_rule(add({.rule = Rule::kMaxRssGrowth, .limit = budget.max_rss_growth}), run);
  if (budget.allow_truncated) return results;
  // A part of a log can break a rule, but cannot show that it holds.
  for (RuleResult& result : results) {
    if (result.status() == RuleStatus::kPassed) result.doubt = doubt_about_completeness(run);
  }
  return results;
}

// Which rules there are depends on the allocators, so they are those of a run with none.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error) {
  Run empty;
  empty.names = std::make_shared<Names>();
  std::vector<RuleResult> results = judge_rules(Session(std::move(empty)), budget);
  for (RuleResult& result : results) result.doubt = doubt::UnusableLog{error};
  return results;
}

}  // namespace mlog
