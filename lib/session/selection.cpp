#include "session/selection.h"

#include <fmt/format.h>

#include <algorithm>

#include "answer/labels.h"
#include "base/error.h"
#include "base/text.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::optional<int64_t> parse_bound(std::string_view digits, int64_t if_open) {
  if (digits.empty()) return if_open;
  return parse_integer<int64_t>(digits);
}

std::string describe_step_numbers(const std::vector<Step>& steps) {
  if (steps.empty()) return "It has no steps; mark them with --step-marker";
  const auto [first, last] = std::ranges::minmax(steps, {}, &Step::number);
  if (steps.size() == 1) return fmt::format("Its only step is {}", first.number);
  std::string text = fmt::format("Its steps are {}..{}", first.number, last.number);
  const uint64_t distance = static_cast<uint64_t>(last.number) - static_cast<uint64_t>(first.number);
  if (distance >= static_cast<uint64_t>(steps.back().ordinal + steps.back().count))
    text += ", with gaps; `memlog steps` lists them";
  return text;
}

// A flag for each step. A single number that is no step's may be a step id.
std::vector<bool> select_steps(const Steps& steps, const std::string& typed) {
  const size_t dots = typed.find("..");
  const bool is_single = dots == kNotFound;
  const auto first = is_single ? parse_integer<int64_t>(typed) : parse_bound(typed.substr(0, dots), INT64_MIN);
  const auto last = is_single ? first : parse_bound(typed.substr(dots + 2), INT64_MAX);
  if (!first || !last) throw Error("--step takes a number, a step id or a range such as 10..20, not '{}'.", typed);

  std::vector<bool> by_number;
  std::vector<bool> by_id;
  for (const Step& step : steps.list) {
    by_number.push_back(step.last_number() >= first && step.number <= last);
    by_id.push_back(is_single && step.id == first);
  }
  if (std::ranges::count(by_number, true) > 0) return by_number;
  if (std::ranges::count(by_id, true) > 0) return by_id;
  throw Error("the log has no step {}. {}.", typed, describe_step_numbers(steps.list));
}

// A flag for each phase. One that matches takes those inside it along.
std::vector<bool> select_phases(const Phases& phases, const Pattern& pattern) {
  constexpr size_t kMostListed = 8;
  if (phases.empty()) throw Error("the log has no phases. `memlog record` finds them, in a job with a loop.");
  std::vector<bool> flags;
  std::vector<std::string> known;
  for (const Phase& phase : phases.all) {
    const bool matches = phase.is_listed && (pattern.found_in(phase_name(phase)) || pattern.found_in(phase.source));
    flags.push_back(matches || (phase.parent != kNoPhase && flags[phase.parent]));
    if (phase.is_listed) known.push_back(phase_name(phase) + (phase.source.empty() ? "" : " at " + phase.source));
  }
  if (std::ranges::count(flags, true) > 0) return flags;
  throw Error("no phase matches '{}'. The log has {}.", pattern.expression(), list_some(known, kMostListed));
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

}  // namespace

Selection::Selection(const Run& run, const Filters& filters, RenamedBuffers renamed)
    : steps_(&run.steps),
      allocators_(run.accounts.reported),
      kernels_(filters.kernel, *run.names),
      renamed_(std::move(renamed)) {
  if (filters.step) {
    const std::vector<bool> flags = select_steps(run.steps, *filters.step);
    windows_ = {window_of_steps(run.steps, flags)};
    for (SpanIndex span = 0; span < run.steps.spans.size(); ++span) {
      const std::optional<StepIndex> step = run.steps.index_at(span);
      span_flags_.push_back(step && flags[*step]);
    }
  }
  if (filters.phase) keep_phases(*filters.phase);
  if (!filters.allocator) return;
  const std::vector<std::string> known = run.accounts.list_names(*run.names);
  const std::optional<AllocatorId> allocator =
      run.accounts.find(allocator_meant(*filters.allocator, known), *run.names);
  if (!allocator) throw Error("{}.", describe_missing_allocator(filters.allocator, known));
  allocators_ = {*allocator};
  only_allocator_ = (*run.names)[*allocator];
}

void Selection::keep_phases(const Pattern& pattern) {
  const std::vector<bool> phases = select_phases(steps_->phases, pattern);
  const std::deque<Span>& spans = steps_->spans;
  span_flags_.resize(spans.size(), true);
  windows_.clear();
  for (SpanIndex span = 0; span < spans.size(); ++span) {
    span_flags_[span] = span_flags_[span] && phases[steps_->phases.at(span)];
    if (!span_flags_[span]) continue;
    if (span == 0 || !span_flags_[span - 1]) windows_.push_back({spans[span].first});
    windows_.back().last = span + 1 == spans.size() ? kNever : spans[span + 1].first - 1;
  }
  if (windows_.empty())
    throw Error("no phase that matches '{}' is in the chosen steps. Leave out --step.", pattern.expression());
}

bool Selection::has_time(Time time) const {
  const auto window = std::ranges::lower_bound(windows_, time, {}, &TimeWindow::last);
  return window != windows_.end() && window->contains(time);
}

bool Selection::has_kernel_of(const Buffer& buffer) const {
  if (const auto renamed = renamed_.find(buffer.born); renamed != renamed_.end()) return renamed->second;
  return kernels_.matches(buffer);
}

TimeWindow window_after_warm_up(const Steps& steps, size_t count) {
  if (count == 0) return {};
  std::vector<bool> flags(steps.list.size(), true);
  for (StepIndex step = 0; step < flags.size(); ++step)
    flags[step] = static_cast<size_t>(steps.list[step].ordinal + steps.list[step].count) > count;
  return window_of_steps(steps, flags);
}

}  // namespace mlog
