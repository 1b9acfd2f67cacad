#include "analyze/step_table.h"

#include <algorithm>

#include "analyze/step_peaks.h"

namespace mlog {
namespace {

// Candidate bytes on one allocator, summed into `slots` places.
template <typename SlotOf>
std::vector<Bytes> retained_bytes(const Leaks& leaks, AllocatorId allocator, size_t slots, SlotOf slot_of) {
  std::vector<Bytes> retained(slots);
  for (const LeakSite& site : leaks.sites) {
    if (site.allocator != allocator) continue;
    for (const Buffer* buffer : site.buffers) {
      if (const std::optional<size_t> slot = slot_of(buffer->owner)) retained[*slot] += buffer->bytes;
    }
  }
  return retained;
}

StepRow make_row(const Run& run, SpanIndex span, AllocatorId allocator, const SpanFigures& figures, Bytes retained) {
  const auto if_known = [&](Bytes bytes) {
    return run.account(allocator).has_buffers ? std::optional(bytes) : std::nullopt;
  };
  const bool has_id = run.spans[span].kind != SpanKind::kMarker;
  return {run.steps.number_at(span),
          has_id ? std::optional(run.spans[span].step_id) : std::nullopt,
          allocator,
          if_known(figures.start),
          if_known(figures.peak),
          figures.allocated,
          if_known(retained),
          span};
}

}  // namespace

std::vector<StepRow> step_rows(const Run& run, const Leaks& leaks, const Selection& selection) {
  const std::vector<Step>& steps = run.steps.list;
  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const std::vector<SpanFigures> figures = figures_by_step(run, allocator);
    const std::vector<Bytes> retained =
        retained_bytes(leaks, allocator, steps.size(), [&](SpanIndex span) { return run.steps.index_at(span); });
    for (StepIndex step = 0; step < steps.size(); ++step) {
      if (selection.has_step(step))
        rows.push_back(make_row(run, steps[step].span, allocator, figures[step], retained[step]));
    }
  }
  if (!std::ranges::is_sorted(rows, {}, &StepRow::step)) std::ranges::stable_sort(rows, {}, &StepRow::step);
  return rows;
}

std::vector<StepRow> call_rows(const Run& run, const Leaks& leaks, const Selection& selection) {
  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const std::vector<SpanFigures> figures = figures_by_span(run, allocator);
    const std::vector<Bytes> retained =
        retained_bytes(leaks, allocator, run.spans.size(), [](SpanIndex span) { return std::optional<size_t>(span); });
    for (SpanIndex span = 1; span < run.spans.size(); ++span) {
      if (run.spans[span].kind == SpanKind::kMarker || !selection.has_span(span)) continue;
      rows.push_back(make_row(run, span, allocator, figures[span], retained[span]));
    }
  }
  std::ranges::stable_sort(rows, {}, &StepRow::span);
  if (selection.limits_steps()) return rows;
  for (int64_t id = -1; id >= kUnknownStepId; --id) {
    for (const AllocatorId allocator : selection.allocators()) {
      const Bytes allocated = run.account(allocator).allocated_under_special_id.at(static_cast<size_t>(-id));
      if (allocated > 0) rows.push_back({{}, id, allocator, {}, {}, allocated, {}, {}});
    }
  }
  return rows;
}

}  // namespace mlog
