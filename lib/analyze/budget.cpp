#include "analyze/budget.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analyze/peak_contents.h"
#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

constexpr size_t kMostCulprits = 5;

PeakProfile profile_of(const Run& run, AllocatorId allocator) {
  PeakProfile profile{run.account(allocator).peak};
  for (const Buffer* buffer : peak_of(run, allocator).buffers)
    profile.by_kernel[valid_utf8((*run.names)[buffer->kernel])] += buffer->bytes;
  return profile;
}

// The kernels that hold the most more than before.
std::vector<Culprit> culprits_of(const PeakProfile& now, const PeakProfile& before) {
  std::vector<Culprit> culprits;
  for (const auto& [kernel, bytes] : now.by_kernel) {
    const auto earlier = before.by_kernel.find(kernel);
    const Bytes increase = bytes - (earlier == before.by_kernel.end() ? 0 : earlier->second);
    if (increase > 0) culprits.push_back({kernel, increase});
  }
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::bytes);
  if (culprits.size() > kMostCulprits) culprits.resize(kMostCulprits);
  return culprits;
}

std::string list_culprits(const std::vector<Culprit>& culprits, std::string (*format)(Bytes)) {
  std::vector<std::string> parts;
  parts.reserve(culprits.size());
  for (const Culprit& culprit : culprits)
    parts.push_back(fmt::format("{} ({})", culprit.kernel, format(culprit.bytes)));
  return join(parts, ", ");
}

Bytes raised_limit(Bytes baseline, const Allowance& allowance) {
  if (!allowance.percent) return baseline + allowance.bytes;
  // The nudge keeps 5% of a round number from falling a byte short.
  const long double increase = static_cast<long double>(baseline) * *allowance.percent / 100 + 1e-4L;
  return baseline + static_cast<Bytes>(std::min<long double>(increase, kMaxBytes));
}

class Judge {
 public:
  Judge(const Run& run, const std::string& file, const Budget& budget) : run_(run), file_(file), budget_(budget) {}

  std::vector<RuleResult> judge() const {
    std::vector<RuleResult> results;
    for (const PeakLimit& limit : budget_.max_peaks) {
      for (const auto& allocator : limit.allocator ? Allocators{limit.allocator} : each_allocator()) {
        results.push_back(judge_peak("max-peak", allocator, limit.bytes, nullptr));
      }
    }
    if (budget_.baseline) judge_increases(*budget_.baseline, results);
    if (budget_.no_leaks) results.push_back(judge_leaks("no-leaks", std::nullopt));
    if (budget_.max_leak_per_step) results.push_back(judge_leaks("max-leak-per-step", budget_.max_leak_per_step));
    for (RuleResult& result : results) {
      const std::optional<std::string> loss = result.status == RuleStatus::kPassed ? lost_input() : std::nullopt;
      if (loss) decline(result, *loss);
    }
    return results;
  }

  // Why this allocator's peak says nothing, if so.
  std::optional<std::string> doubt_about_peak(const std::optional<std::string>& name) const {
    if (auto doubt = distrust(name, budget_.warm_up > 0)) return doubt;
    const std::optional<AllocatorId> allocator = name ? find_allocator(run_, *name) : std::nullopt;
    if (!allocator)
      return fmt::format("the log has no allocator{}: {}.", name ? " '" + *name + "'" : "", describe_allocators(run_));
    if (!run_.account(*allocator).has_buffers || run_.account(*allocator).mostly_without_ids()) {
      return fmt::format("{} gives no allocation ids. Pick another with --allocator.", *name);
    }
    if (budget_.warm_up > 0 && budget_.warm_up >= run_.steps.list.size()) {
      return fmt::format("--warmup {} leaves none of the log's {}.", budget_.warm_up,
                         count_of(std::ssize(run_.steps.list), "step"));
    }
    return std::nullopt;
  }

  std::optional<std::string> lost_input() const {
    const auto loss = std::ranges::find(run_.warnings, Severity::kIncomplete, &Warning::severity);
    if (loss == run_.warnings.end() || budget_.allow_truncated) return std::nullopt;
    return fmt::format("{} [{}]. Give --allow-truncated to judge what is there.", loss->detail, loss->code());
  }

  using Allocators = std::vector<std::optional<std::string>>;

  // Never empty, so that a log without allocators is declined in place of passing unasked.
  Allocators each_allocator() const {
    if (budget_.allocator || run_.allocators.empty()) return {budget_.allocator};
    Allocators names;
    for (const AllocatorId allocator : run_.allocators) names.emplace_back((*run_.names)[allocator]);
    return names;
  }

 private:
  static RuleResult& decline(RuleResult& result, const std::string& reason) {
    result.status = RuleStatus::kUndecided;
    result.message = "Cannot judge: " + reason;
    return result;
  }

  std::optional<std::string> distrust(const std::optional<std::string>& allocator, bool needs_steps) const {
    for (const Warning& warning : run_.warnings) {
      const bool affected = !allocator || !warning.allocator || warning.allocator == allocator;
      if (affected && (needs_steps ? obscures_growth(warning) : warning.severity() == Severity::kUntrusted))
        return fmt::format("{} [{}].", warning.detail, warning.code());
    }
    return std::nullopt;
  }

  RuleResult judge_peak(std::string rule, const std::optional<std::string>& name, Bytes limit,
                        const PeakProfile* before) const {
    RuleResult result{.file = file_, .rule = std::move(rule), .allocator = name, .limit = limit};
    if (const auto doubt = doubt_about_peak(name)) return decline(result, *doubt);
    const AllocatorId allocator = find_allocator(run_, name.value_or("")).value_or(AllocatorId::kNone);
    const Bytes peak = run_.account(allocator).peak;
    result.actual = peak;
    result.step = step_number(run_, peak_step(run_, allocator));
    result.status = peak <= limit ? RuleStatus::kPassed : RuleStatus::kFailed;
    result.message =
        fmt::format("{} peaked at {}{}, {} {} the limit of {}{}.", (*run_.names)[allocator], format_size(peak),
                    result.step ? fmt::format(" in step {}", *result.step) : "", format_size(std::abs(peak - limit)),
                    peak <= limit ? "under" : "over", format_size(limit),
                    before != nullptr ? fmt::format(" (the baseline is {})", format_size(before->bytes)) : "");
    if (peak <= limit) return result;
    result.culprits = culprits_of(profile_of(run_, allocator), before != nullptr ? *before : PeakProfile{});
    result.message += fmt::format(" Behind it: {}.",
                                  list_culprits(result.culprits, before != nullptr ? format_size_change : format_size));
    return result;
  }

  // An allocator on one side only is no pass: the job may have moved to another device.
  void judge_increases(const Baseline& baseline, std::vector<RuleResult>& results) const {
    const Allocators own = each_allocator();
    std::set<std::optional<std::string>> names(own.begin(), own.end());
    for (const auto& [name, peak] : baseline.allocators) {
      if (!budget_.allocator) names.insert(name);
    }
    for (const std::optional<std::string>& name : names) {
      const auto before = name ? baseline.allocators.find(*name) : baseline.allocators.end();
      RuleResult result{.file = file_, .rule = "max-increase", .allocator = name};
      if (before == baseline.allocators.end()) {
        decline(result, fmt::format("the baseline has no allocator '{}'. Save a new one with --save-baseline.",
                                    name.value_or("")));
      } else {
        result =
            judge_peak(result.rule, name, raised_limit(before->second.bytes, budget_.max_increase), &before->second);
      }
      results.push_back(std::move(result));
    }
  }

  bool is_ignored(const LeakSite& site) const {
    const auto matches = [&](KernelId kernel) {
      return kernel != KernelId::kNone && std::ranges::any_of(budget_.ignored_kernels, [&](const Pattern& pattern) {
               return pattern.found_in((*run_.names)[kernel]);
             });
    };
    return std::ranges::all_of(site.kernels, matches) ||
           (site.kernels.size() == 1 && matches(site.newest().later_name));
  }

  std::optional<std::string> doubt_about_leaks() const {
    if (auto doubt = distrust(budget_.allocator, true)) return doubt;
    for (const std::optional<std::string>& name : each_allocator()) {
      const std::optional<AllocatorId> allocator = name ? find_allocator(run_, *name) : std::nullopt;
      if (!allocator || run_.account(*allocator).mostly_without_ids()) return doubt_about_peak(name);
    }
    if (run_.steps.list.size() >= kStepsForVerdict) return std::nullopt;
    return fmt::format(
        "the log has {}, and a leak verdict takes {}. {}", count_of(std::ssize(run_.steps.list), "step"),
        kStepsForVerdict,
        run_.steps.list.empty() ? "Record it with --step-marker, if its loop ran at all." : "Run the job for longer.");
  }

  RuleResult judge_leaks(std::string rule, std::optional<Bytes> per_step_limit) const {
    RuleResult result{
        .file = file_, .rule = std::move(rule), .allocator = budget_.allocator, .limit = per_step_limit.value_or(0)};
    if (const auto doubt = doubt_about_leaks()) return decline(result, *doubt);
    Bytes leaked = 0;
    Bytes per_step = 0;
    std::optional<std::string> unproven;
    for (const LeakSite& site : find_leaks(run_, Selection(run_, {.allocator = budget_.allocator})).sites) {
      const std::string& kernel = (*run_.names)[site.kernel()];
      if (site.verdict == Verdict::kStable) continue;
      if (is_ignored(site)) {
        result.ignored.push_back(kernel);
      } else if (site.verdict == Verdict::kUndecided) {
        unproven = why_undecided(run_, site);
      } else {
        leaked += site.bytes;
        per_step += site.bytes_per_step.value_or(0);
        if (result.culprits.empty()) result.step = run_.steps.number_at(site.buffers.front()->owner);
        if (result.culprits.size() < kMostCulprits)
          result.culprits.push_back({kernel, site.bytes_per_step.value_or(0)});
      }
    }
    result.actual = per_step_limit ? per_step : leaked;
    result.status = result.actual <= result.limit ? RuleStatus::kPassed : RuleStatus::kFailed;
    result.message = describe_leaks(result, leaked, per_step, per_step_limit);
    if (unproven && result.status == RuleStatus::kPassed) decline(result, *unproven + ".");
    return result;
  }

  static std::string describe_leaks(const RuleResult& result, Bytes leaked, Bytes per_step,
                                    std::optional<Bytes> limit) {
    std::string text = result.ignored.empty() ? "Nothing is growing." : "Nothing else is growing.";
    if (!result.culprits.empty()) {
      text = fmt::format("{} leaked{}, at {} a step", format_size(leaked),
                         result.step ? fmt::format(" from step {} on", *result.step) : "", format_size(per_step));
      if (limit)
        text += fmt::format(", {} {} the limit of {}", format_size(std::abs(per_step - *limit)),
                            per_step <= *limit ? "under" : "over", format_size(*limit));
      text += fmt::format(". Behind it: {}.", list_culprits(result.culprits, format_size_change));
    }
    return result.ignored.empty()
               ? text
               : fmt::format("Known leaks ignored: {}. {}", list_some(result.ignored, kMostCulprits), text);
  }

  const Run& run_;
  const std::string& file_;
  const Budget& budget_;
};

}  // namespace

std::vector<RuleResult> judge_run(const Run& run, const std::string& file, const Budget& budget) {
  return Judge(run, file, budget).judge();
}

Warnings warnings_for_check(const Run& run) {
  Warnings warnings = run.warnings;
  if (std::ranges::count(run.failures, run.number, &LoggedFailure::run) > 0) {
    warnings.push_back({Anomaly::kJobFailed, 1, "the job ran out of memory; `memlog oom` says why"});
  } else if (run.capture && run.capture->end && run.capture->end->exit_code != 0) {
    warnings.push_back(
        {Anomaly::kJobFailed, 1, fmt::format("the job ended with exit status {}", run.capture->end->exit_code)});
  }
  sort_worst_first(warnings);
  return warnings;
}

std::vector<RuleResult> decline_rules(const std::string& file, const Budget& budget, const std::string& reason) {
  Run nothing;
  nothing.names = std::make_shared<Names>();
  std::vector<RuleResult> results = judge_run(nothing, file, budget);
  for (RuleResult& result : results) result.message = "Cannot judge: " + reason;
  return results;
}

Baseline baseline_of(const Run& run, const std::string& file, const Budget& budget) {
  const Judge judge(run, file, budget);
  Baseline baseline;
  baseline.warm_up = budget.warm_up;
  std::optional<std::string> doubt = judge.lost_input();
  for (const std::optional<std::string>& name : judge.each_allocator()) {
    if (!doubt) doubt = judge.doubt_about_peak(name);
    if (doubt || !name) throw Error("{} cannot serve as a baseline: {}", file, doubt.value_or(""));
    baseline.allocators[valid_utf8(*name)] = profile_of(run, find_allocator(run, *name).value_or(AllocatorId::kNone));
  }
  return baseline;
}

}  // namespace mlog
