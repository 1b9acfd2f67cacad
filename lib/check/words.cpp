#include "check/words.h"

#include <fmt/format.h>

#include "answer/doubt.h"
#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// "1 B over the limit of 8.00 GiB".
std::string against_limit(const RuleResult& result) {
  const Bytes limit = result.limit.value_or(0);
  const Bytes excess = result.actual.value_or(0) - limit;
  if (excess > 0) return fmt::format("{} over the limit of {}", format_size(excess), format_size(limit));
  return fmt::format("{} under the limit of {}", format_size(-excess), format_size(limit));
}

std::string describe_culprits(const RuleResult& result) {
  std::vector<std::string> parts;
  parts.reserve(result.culprits.size());
  for (const Culprit& culprit : result.culprits) {
    std::string amount = format_size_change(culprit.bytes);
    if (result.rule == Rule::kMaxPeak) amount = format_size(culprit.bytes);
    if (culprit.held_by) amount += fmt::format(", held by `{}`", *culprit.held_by);
    parts.push_back(fmt::format("{} ({})", at_place(culprit.kernel, culprit.place), amount));
  }
  if (result.is_reported_peak)
    return fmt::format("At the highest point that the records show: {}.", joined(parts, ", "));
  return fmt::format("Behind it: {}.", joined(parts, ", "));
}

std::string describe_peak_rule(const RuleResult& result) {
  std::string text = fmt::format("{} peaked at {}", short_allocator_name(result.allocator.value_or("")),
                                 format_size(result.actual.value_or(0)));
  if (result.step) text += fmt::format(" in step {}", *result.step);
  if (result.is_reported_peak) text += " by its own count";
  if (result.is_computed) text += " as computed";
  if (result.is_without_padding) text += " without its padding";
  text += ", " + against_limit(result);
  if (result.baseline_peak) text += fmt::format(" (the baseline is {})", format_size(*result.baseline_peak));
  text += ".";
  if (!result.culprits.empty()) text += " " + describe_culprits(result);
  return text;
}

std::string describe_tensors(const RuleResult& result) {
  std::string text;
  if (!result.ignored.empty()) {
    text = fmt::format("Known leaks ignored: {}. ", list_some(result.ignored, kMostCulprits));
    if (result.culprits.empty()) return text + "Nothing else is growing.";
  }
  if (result.culprits.empty() && mentions_host_growth(result)) return "No tensors are growing.";
  if (result.culprits.empty()) return "Nothing is growing.";
  text += format_size(result.leaked) + " leaked";
  if (result.step) text += fmt::format(" from step {} on", *result.step);
  if (result.leaked_per_step) text += fmt::format(", at {} a step", format_size(*result.leaked_per_step));
  if (result.rule == Rule::kMaxLeakPerStep) text += ", " + against_limit(result);
  return text + ". " + describe_culprits(result);
}

std::string describe_leak_rule(const RuleResult& result) {
  std::string text = describe_tensors(result);
  if (result.cause && !result.culprits.empty()) text += " " + describe_remaking(*result.cause);
  if (!result.host || !mentions_host_growth(result)) return text;
  const std::string growth = describe_host_growth(*result.host, {});
  if (!result.covers_host) return fmt::format("{} Outside this rule, {}; --max-rss-growth limits that.", text, growth);
  if (result.host->leaked() <= result.leaked) return fmt::format("{} Also, {}.", text, growth);
  if (!result.culprits.empty()) return fmt::format("Over the steps, {}. In tensors, {}", growth, text);
  return fmt::format("Over the steps, {}.{} {}", growth, describe_remaking_on_host(*result.host), text);
}

std::string describe_rss_growth_rule(const RuleResult& result) {
  if (!result.host || result.host->verdict != Verdict::kGrowing) return "The process's own memory (RSS) is level.";
  return fmt::format("Over the steps, {}. That is {}.{}", describe_host_growth(*result.host, {}), against_limit(result),
                     describe_remaking_on_host(*result.host));
}

}  // namespace

bool mentions_host_growth(const RuleResult& result) {
  const bool is_on_leaks = result.rule == Rule::kNoLeaks || result.rule == Rule::kMaxLeakPerStep;
  return is_on_leaks && result.host && result.host->rises();
}

std::string rule_name(Rule rule) {
  switch (rule) {
    case Rule::kMaxPeak:
      return "max-peak";
    case Rule::kMaxIncrease:
      return "max-increase";
    case Rule::kNoLeaks:
      return "no-leaks";
    case Rule::kMaxLeakPerStep:
      return "max-leak-per-step";
    case Rule::kMaxRss:
      return "max-rss";
    case Rule::kMaxRssGrowth:
      return "max-rss-growth";
  }
  unreachable();
}

std::string rule_status_name(RuleStatus status) {
  switch (status) {
    case RuleStatus::kPassed:
      return "passed";
    case RuleStatus::kUndecided:
      return "undecided";
    case RuleStatus::kFailed:
      return "failed";
  }
  unreachable();
}

std::string rule_message(const RuleResult& result) {
  if (result.doubt) return "Cannot judge: " + reason_to_decline(*result.doubt);
  switch (result.rule) {
    case Rule::kMaxPeak:
    case Rule::kMaxIncrease:
      return describe_peak_rule(result);
    case Rule::kNoLeaks:
    case Rule::kMaxLeakPerStep:
      return describe_leak_rule(result);
    case Rule::kMaxRss:
      return fmt::format("{} RSS peaked at {}, {}.",
                         result.is_of_other_process ? "Of the processes that the job started, one's" : "The process's",
                         format_size(result.actual.value_or(0)), against_limit(result));
    case Rule::kMaxRssGrowth:
      return describe_rss_growth_rule(result);
  }
  unreachable();
}

}  // namespace mlog
