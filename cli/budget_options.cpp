#include "budget_options.h"

#include "base/error.h"
#include "base/text.h"
#include "shared_options.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

PeakLimit peak_limit_from(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) return {std::nullopt, size_from_text(text)};
  return {logged_allocator_name(trim(text.substr(0, equals))), size_from_text(text.substr(equals + 1))};
}

Allowance allowance_from(std::string_view text) {
  static const Pattern percentage(R"(^\s*(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s*%\s*$)");
  if (const auto number = percentage.groups<1>(text)) return {std::stod(std::string((*number)[0]))};
  if (const std::optional<Bytes> size = parse_size(text)) return {std::nullopt, *size};
  throw Error("'{}' is neither a percentage such as 5% nor a size such as 64MiB.", text);
}

}  // namespace

void BudgetOptions::declare(Options& options) {
  const auto add_peak_limit = [this](const std::string& value) { budget.max_peaks.push_back(peak_limit_from(value)); };
  const auto set_increase = [this](const std::string& value) { max_increase = allowance_from(value); };
  const auto add_ignored = [this](const std::string& value) {
    // An empty pattern, as from --ignore "$UNSET", would match every leak.
    if (!value.empty()) budget.ignored_kernels.emplace_back(value);
  };
  options
      .add("--max-peak", "[ALLOCATOR=]SIZE", "No allocator, or not this one, may peak higher; repeatable",
           add_peak_limit)
      .repeatable = true;
  options.flag("--no-leaks", budget.no_leaks, "No kernel's memory may be growing");
  options.size("--max-leak-per-step", budget.max_leak_per_step, "All leaks together may grow no faster");
  options.size("--max-rss", budget.max_rss, "The process's RSS may peak no higher");
  options.size("--max-rss-growth", budget.max_rss_growth,
               "The process's memory outside TensorFlow's allocators may grow by no more each step");
  options.text("--baseline", "FILE", baseline_path, "A log, or a file from --save-baseline, to hold the peaks to");
  options.add("--max-increase", "PERCENT|SIZE", "How far a peak may exceed the baseline's: 5% or 64MiB", set_increase);
  options
      .add("--ignore", "REGEX", "Known leaks: matching kernels are reported but break no rule; repeatable", add_ignored)
      .repeatable = true;
  options.number("--warmup", warm_up, 0, "Leave the first N steps out of the peak rules");
  options.flag("--allow-truncated", budget.allow_truncated,
               "Let a partial log pass: cut off, damaged, of a failed job, or blind to XLA");
  declare_allocator(options, budget.allocator);
}

bool BudgetOptions::has_rule() const {
  return !budget.max_peaks.empty() || budget.has_leak_rule() || baseline_path || budget.max_rss ||
         budget.max_rss_growth;
}

}  // namespace mlog
