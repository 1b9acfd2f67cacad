#include "session/selection.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::optional<int64_t> parse_bound(std::string_view digits, int64_t if_open) {
  if (digits.empty()) return if_open;
  return parse_integer<int64_t>(digits);
}

template <typename Predicate>
std::optional<std::vector<bool>> flag_steps(const Steps& steps, Predicate matches) {
  if (std::ranges::none_of(steps.list, matches)) return std::nullopt;
  std::vector<bool> flags;
  flags.reserve(steps.list.size());
  for (const Step& step : steps.list) flags.push_back(matches(step));
  return flags;
}

}  // namespace

std::optional<StepRange> parse_step_range(std::string_view text) {
  const size_t dots = text.find("..");
  if (dots == kNotFound) {
    const std::optional<int64_t> number = parse_integer<int64_t>(text);
    if (!number) return std::nullopt;
    return StepRange{*number, *number, true};
  }
  const std::optional<int64_t> first = parse_bound(text.substr(0, dots), INT64_MIN);
  const std::optional<int64_t> last = parse_bound(text.substr(dots + 2), INT64_MAX);
  if (!first || !last) return std::nullopt;
  return StepRange{*first, *last, false};
}

std::optional<std::vector<bool>> matching_steps(const Steps& steps, const StepRange& range) {
  auto by_number =
      flag_steps(steps, [&](const Step& step) { return step.number >= range.first && step.number <= range.last; });
  if (by_number || !range.is_single) return by_number;
  return flag_steps(steps, [&](const Step& step) { return step.id == range.first; });
}

TimeWindow window_of_steps(const Steps& steps, const std::vector<bool>& flags) {
  TimeWindow whole{kNever, 0};
  for (StepIndex step = 0; step < flags.size(); ++step) {
    if (!flags[step]) continue;
    const TimeWindow own = steps.window_of(step);
    whole = {std::min(whole.first, own.first), std::max(whole.last, own.last)};
  }
  return whole;
}

TimeWindow window_after_warm_up(const Steps& steps, size_t count) {
  if (count == 0) return {};
  std::vector<bool> flags(steps.list.size(), true);
  std::fill_n(flags.begin(), std::min(count, flags.size()), false);
  return window_of_steps(steps, flags);
}

Selection::Selection(const Names& names, const Steps& steps, const Accounts& accounts, Limits limits)
    : steps_(&steps),
      step_flags_(std::move(limits.steps)),
      allocators_(accounts.reported),
      kernels_(std::move(limits.kernel), names) {
  if (limits_steps()) window_ = window_of_steps(steps, step_flags_);
  if (limits.allocator) {
    allocators_ = {*limits.allocator};
    only_allocator_ = names[*limits.allocator];
  }
}

bool Selection::has_span(SpanIndex span) const {
  if (!limits_steps()) return true;
  const std::optional<StepIndex> step = steps_->index_at(span);
  return step && step_flags_[*step];
}

bool Selection::has_kernel_of(const Buffer& buffer) const {
  if (const auto renamed = renamed_.find(buffer.born); renamed != renamed_.end()) return renamed->second;
  return kernels_.matches(buffer);
}

namespace {

std::string describe_step_numbers(const std::vector<Step>& steps) {
  if (steps.empty()) return "It has no steps; mark them with --step-marker";
  const auto [first, last] = std::ranges::minmax(steps, {}, &Step::number);
  if (steps.size() == 1) return fmt::format("Its only step is {}", first.number);
  std::string text = fmt::format("Its steps are {}..{}", first.number, last.number);
  const uint64_t distance = static_cast<uint64_t>(last.number) - static_cast<uint64_t>(first.number);
  if (distance >= steps.size()) text += ", with gaps; `memlog steps` lists them";
  return text;
}

std::vector<bool> select_steps(const Steps& steps, const std::string& typed) {
  const std::optional<StepRange> range = parse_step_range(typed);
  if (!range) throw Error("--step takes a number, a step id or a range such as 10..20, not '{}'.", typed);
  std::optional<std::vector<bool>> flags = matching_steps(steps, *range);
  if (!flags) throw Error("the log has no step {}. {}.", typed, describe_step_numbers(steps.list));
  return std::move(*flags);
}

}  // namespace

Selection select(const Run& run, const Filters& filters) {
  Selection::Limits limits{.kernel = filters.kernel};
  if (filters.step) limits.steps = select_steps(run.steps, *filters.step);
  if (filters.allocator) {
    limits.allocator =
        run.accounts.find(allocator_meant(*filters.allocator, run.accounts.list_names(*run.names)), *run.names);
    if (!limits.allocator) {
      throw Error("{}.", describe_missing_allocator(filters.allocator, run.accounts.list_names(*run.names)));
    }
  }
  return {*run.names, run.steps, run.accounts, std::move(limits)};
}

std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known) {
  if (!wanted) return fmt::format("the log has no allocator: it has {}", list_allocators(known));
  return fmt::format("the log has no allocator '{}': it has {}", *wanted, list_allocators(known));
}

std::string list_allocators(std::span<const std::string> names) {
  constexpr size_t kMostListed = 12;
  if (names.empty()) return "none";
  std::vector<std::string> shown;
  for (const std::string& name : names) shown.push_back(short_allocator_name(name));
  return list_some(shown, kMostListed);
}

}  // namespace mlog
