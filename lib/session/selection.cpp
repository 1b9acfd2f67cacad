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

struct StepRange {
  int64_t first;
  int64_t last;
  bool is_single;
};

StepRange parse_step_range(const std::string& typed) {
  const size_t dots = typed.find("..");
  const bool is_single = dots == kNotFound;
  const auto first = is_single ? parse_integer<int64_t>(typed) : parse_bound(typed.substr(0, dots), INT64_MIN);
  const auto last = is_single ? first : parse_bound(typed.substr(dots + 2), INT64_MAX);
  if (!first || !last) throw Error("--step takes a number, a step id or a range such as 10..20, not '{}'.", typed);
  return {*first, *last, is_single};
}

// A flag for each step. A single number that is no step's may be a step id.
std::vector<bool> select_steps(const Steps& steps, const std::string& typed) {
  const auto [first, last, is_single] = parse_step_range(typed);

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
    time_of_steps_ = windows_.front();
    const StepRange range = parse_step_range(*filters.step);
    first_number_ = range.first;
    for (StepIndex index = 0; index < flags.size(); ++index) {
      const Step& step = run.steps.list[index];
      const bool is_split = step.count > 1 && (step.number < range.first || step.last_number() > range.last);
      if (flags[index] && is_split && !split_run_) split_run_ = index;
    }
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

bool Selection::has_every_event() const {
  return std::ranges::all_of(windows_, [&](const TimeWindow& own) { return steps_->has_every_event(own); });
}

void Selection::need_each_step() const {
  if (split_run_) refuse_folded(*split_run_, "");
}

void Selection::need_some_events() const {
  std::optional<StepIndex> first;
  for (StepIndex step = 0; time_of_steps_ && step < steps_->list.size(); ++step) {
    if (!has_step(step)) continue;
    if (steps_->has_every_event(step)) return;
    if (!first) first = step;
  }
  if (first) refuse_folded(*first, "");
}

// A kernel's are those of a whole fold.
void Selection::need_totals() const {
  if (!time_of_steps_) return;
  for (const TimeWindow& fold : steps_->folded) {
    const TimeWindow shared{std::max(fold.first, time_of_steps_->first), std::min(fold.last, time_of_steps_->last)};
    if (shared.first > shared.last || (shared.first == fold.first && shared.last == fold.last)) continue;
    const auto after = std::ranges::upper_bound(steps_->spans, shared.first, {}, &Span::first);
    const StepIndex step = steps_->index_at(static_cast<SpanIndex>(after - steps_->spans.begin() - 1)).value_or(0);
    if (has_step(step)) refuse_folded(step, "");
  }
}

void Selection::need_buffers_at(const AllocatorPeak& peak) const {
  if (!peak.is_folded) return;
  const std::string about = fmt::format("the peak there is {}, and ", format_exact_size(peak.bytes));
  if (const std::optional<StepIndex> step = steps_->index_at(peak.span); step && !steps_->has_every_event(*step))
    refuse_folded(*step, about);
  throw Error(
      "{}that part of the recording is folded, so its buffers are not known. Record again with a larger "
      "--max-size.",
      about);
}

void Selection::refuse_folded(StepIndex step, std::string_view about) const {
  const Step& folded = steps_->list[step];
  const int64_t number = std::clamp(first_number_.value_or(folded.number), folded.number, folded.last_number());
  std::string totals = "its totals";
  if (folded.count > 1) totals = fmt::format("the totals of steps {}..{}", folded.number, folded.last_number());
  std::optional<StepIndex> nearest;
  const int64_t own = folded.ordinal + (number - folded.number);
  const auto distance_to = [&](StepIndex other) { return std::abs(steps_->list[other].ordinal - own); };
  for (StepIndex other = 0; other < steps_->list.size(); ++other) {
    if (steps_->has_every_event(other) && (!nearest || distance_to(other) < distance_to(*nearest))) nearest = other;
  }
  const std::string way_out =
      nearest ? fmt::format("The nearest step with every event is {}.", steps_->list[*nearest].number)
              : "No step has every event: that takes a larger --max-size.";
  throw Error("{}step {} is folded: the recording has only {}, which `memlog steps` shows. {}", about, number, totals,
              way_out);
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
