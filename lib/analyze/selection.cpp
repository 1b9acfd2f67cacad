#include "analyze/selection.h"

#include <algorithm>

#include "base/text.h"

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

}  // namespace mlog
