#include "model/steps.h"

#include <algorithm>

namespace mlog {

void SpanNumbers::add_those_of(std::span<const Merged> runs, SpanIndex before, std::span<const Span> spans) {
  for (Merged run : runs) {
    const bool is_in_order = run.first > before && (merged_.empty() || run.first >= merged_.back().end);
    if (!is_in_order || run.end <= run.first || run.end - before - 1 > spans.size()) continue;
    run.count = 0;
    for (const Span& span : spans.subspan(run.first - before - 1, run.end - run.first)) run.count += span.count;
    run.unmerged_first = unmerged(run.first);
    merged_.push_back(run);
  }
}

const SpanNumbers::Merged* SpanNumbers::last_from(SpanIndex span) const {
  const auto after = std::ranges::upper_bound(merged_, span, {}, &Merged::first);
  return after == merged_.begin() ? nullptr : &*std::prev(after);
}

SpanIndex SpanNumbers::look_up(SpanIndex span) const {
  const Merged* merged = last_from(span);
  if (merged == nullptr) return span;
  if (span < merged->end) return merged->unmerged_first + (span - merged->first);
  return merged->unmerged_first + merged->count + (span - merged->end);
}

SpanIndex SpanNumbers::unmerged_end(SpanIndex span) const {
  const Merged* merged = last_from(span);
  if (merged == nullptr || span >= merged->end) return unmerged(span) + 1;
  return merged->unmerged_first + merged->count;
}

int64_t Steps::count_before(SpanIndex span) const {
  const std::optional<StepIndex> step = index_at(span);
  return step ? list[*step].ordinal : 0;
}

StepIndex Steps::index_of(int64_t ordinal) const {
  return static_cast<StepIndex>(std::ranges::upper_bound(list, ordinal, {}, &Step::ordinal) - list.begin()) - 1;
}

Time Steps::start_of(int64_t ordinal) const {
  const Step& step = list[index_of(ordinal)];
  const TimeWindow time{spans[step.span].first, spans[step.span].last};
  return time.first + (ordinal - step.ordinal) * time.length_of_part(step.count);
}

int64_t Steps::number_by_ordinal(int64_t ordinal) const {
  const Step& step = list[index_of(ordinal)];
  return step.number_of_part(ordinal - step.ordinal);
}

bool Steps::has_every_event(TimeWindow window) const {
  const auto fold = std::ranges::lower_bound(folded, window.first, {}, &TimeWindow::last);
  return fold == folded.end() || fold->first > window.last;
}

// A call that runs on into later steps is not held against it.
bool Steps::has_every_event(StepIndex step) const {
  const Time next = step + 1 == list.size() ? spans[list[step].span].last + 1 : spans[list[step + 1].span].first;
  return has_every_event({spans[list[step].span].first, next - 1});
}

std::optional<StepIndex> Steps::index_at(SpanIndex span) const {
  const auto after = std::ranges::upper_bound(list, span, {}, &Step::span);
  if (after == list.begin()) return std::nullopt;
  return static_cast<StepIndex>(after - list.begin()) - 1;
}

std::optional<int64_t> Steps::number_at(SpanIndex span, Time time) const {
  const std::optional<StepIndex> index = index_at(span);
  if (!index) return std::nullopt;
  const Step& step = list[*index];
  return step.number_of_part(TimeWindow{spans[step.span].first, spans[step.span].last}.part_at(time, step.count));
}

std::optional<int64_t> Steps::number_of(std::optional<StepIndex> step) const {
  if (!step) return std::nullopt;
  return list[*step].number;
}

bool Steps::is_step(SpanIndex span) const { return std::ranges::binary_search(list, span, {}, &Step::span); }

TimeWindow Steps::window_of(StepIndex step) const {
  const Span& span = spans[list[step].span];
  if (step + 1 == list.size()) return {span.first, kNever};
  const Span& next = spans[list[step + 1].span];
  return {span.first, std::max(span.last, next.first - 1)};
}

Basis Steps::basis() const {
  if (cover_run()) {
    if (count() >= int64_t{kStepsForVerdict}) return Basis::kSteps;
  } else if (stretch_starts.size() > kStretchesForVerdict && !only_builds_model) {
    return Basis::kAllocations;
  }
  return Basis::kNone;
}

}  // namespace mlog
