#include "analyze/selection.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

std::string describe_steps(const Steps& steps) {
  if (steps.list.empty()) return "It has no steps; mark them with --step-marker";
  const auto [first, last] = std::ranges::minmax(steps.list, {}, &Step::number);
  if (steps.list.size() == 1) return fmt::format("Its only step is {}", first.number);
  const bool gaps = static_cast<uint64_t>(last.number) - static_cast<uint64_t>(first.number) >= steps.list.size();
  return fmt::format("Its steps are {}..{}{}", first.number, last.number,
                     gaps ? ", with gaps; `memlog steps` lists them" : "");
}

std::vector<bool> matching_steps(const Steps& steps, std::string_view text) {
  const auto bound = [&](std::string_view digits, std::optional<int64_t> open) {
    const std::optional<int64_t> number = digits.empty() ? open : parse_integer<int64_t>(digits);
    if (!number) throw Error("--step takes a number, a step id or a range such as 10..20, not '{}'.", text);
    return *number;
  };
  const size_t dots = text.find("..");
  const bool range = dots != std::string_view::npos;
  const int64_t first = range ? bound(text.substr(0, dots), INT64_MIN) : bound(text, std::nullopt);
  const int64_t last = range ? bound(text.substr(dots + 2), INT64_MAX) : first;

  std::vector<bool> selected;
  const auto select = [&](auto matches) {
    selected.clear();
    std::ranges::transform(steps.list, std::back_inserter(selected), matches);
    return std::find(selected.begin(), selected.end(), true) != selected.end();
  };
  if (select([&](const Step& step) { return step.number >= first && step.number <= last; }) ||
      (!range && select([&](const Step& step) { return step.id == first; }))) {
    return selected;
  }
  throw Error("the log has no step {}. {}.", text, describe_steps(steps));
}

}  // namespace

Selection::Selection(const Run& run, const Filters& filters) : run_(&run), kernels_(filters.kernel, *run.names) {
  if (filters.step) select_steps(matching_steps(run.steps, *filters.step));
  if (!filters.allocator) return;
  allocator_ = find_allocator(run, *filters.allocator);
  if (!allocator_) throw Error("the log has no allocator '{}': {}.", *filters.allocator, describe_allocators(run));
}

Selection Selection::after_warm_up(const Run& run, size_t count) {
  Selection selection(run, {});
  std::vector<bool> steps(run.steps.list.size(), true);
  std::fill_n(steps.begin(), std::min(count, steps.size()), false);
  if (count > 0) selection.select_steps(std::move(steps));
  return selection;
}

void Selection::select_steps(std::vector<bool> steps) {
  steps_ = std::move(steps);
  window_ = {kNever, 0};
  for (StepIndex step = 0; step < steps_.size(); ++step) {
    if (!steps_[step]) continue;
    const TimeWindow window = step_window(*run_, step);
    window_ = {std::min(window_.first, window.first), std::max(window_.last, window.last)};
  }
}

bool Selection::has_span(SpanIndex span) const {
  if (steps_.empty()) return true;
  const std::optional<StepIndex> step = run_->steps.index_at(span);
  return step && steps_[*step];
}

std::vector<AllocatorId> Selection::allocators() const {
  return allocator_ ? std::vector{*allocator_} : run_->allocators;
}

bool Selection::concerns(const Warning& warning) const {
  return !allocator_ || !warning.allocator || *warning.allocator == (*run_->names)[*allocator_];
}

bool Selection::has_kernel_of(const Buffer& buffer) const {
  return has_kernel(buffer.kernel) || (buffer.later_name != KernelId::kNone && has_kernel(buffer.later_name));
}

TimeWindow step_window(const Run& run, StepIndex step) {
  const std::vector<Step>& steps = run.steps.list;
  const Span& span = run.spans[steps[step].span];
  if (step + 1 == steps.size()) return {span.first, kNever};
  return {span.first, std::max(span.last, run.spans[steps[step + 1].span].first - 1)};
}

std::optional<StepIndex> peak_step(const Run& run, AllocatorId allocator) {
  const Account& account = run.account(allocator);
  if (!account.has_buffers) return std::nullopt;
  return run.steps.index_at(run.steps.is_step(account.peak_owner) ? account.peak_owner : account.peak_span);
}

std::optional<int64_t> step_number(const Run& run, std::optional<StepIndex> step) {
  return step ? std::optional(run.steps.list[*step].number) : std::nullopt;
}

std::optional<AllocatorId> find_allocator(const Run& run, std::string_view name) {
  const auto found = std::ranges::find_if(run.allocators, [&](AllocatorId id) { return (*run.names)[id] == name; });
  return found == run.allocators.end() ? std::nullopt : std::optional(*found);
}

std::string describe_allocators(const Run& run) {
  std::vector<std::string> names;
  for (const AllocatorId allocator : run.allocators) names.push_back((*run.names)[allocator]);
  return names.empty() ? "it has none" : "it has " + list_some(names, 12);
}

}  // namespace mlog
