#include "steps/steps.h"

#include <algorithm>
#include <numeric>

#include "leaks/leaks.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// Candidate bytes on one allocator, summed into `slots` places.
template <typename SlotOf>
std::vector<Bytes> retained_bytes(std::span<const LeakSite> candidates, AllocatorId allocator, size_t slots,
                                  SlotOf slot_of) {
  std::vector<Bytes> retained(slots);
  for (const LeakSite& site : candidates) {
    if (site.allocator != allocator) continue;
    for (const Buffer* buffer : site.buffers) {
      if (const std::optional<size_t> slot = slot_of(buffer->owner)) retained[*slot] += buffer->bytes;
    }
  }
  return retained;
}

CallRole role_of(const Steps& steps, SpanIndex span) {
  if (steps.is_step(span)) return CallRole::kStep;
  if (steps.spans[span].kind == SpanKind::kDatasetCall) return CallRole::kInputPipeline;
  if (steps.spans[span].step_id == kEagerStepId || steps.spans[span].kind == SpanKind::kAfterLoop)
    return CallRole::kEagerOps;
  return CallRole::kOtherCall;
}

StepRow make_row(const Steps& steps, SpanIndex index, AllocatorId allocator, const Account& account,
                 const SpanFigures& figures, Bytes retained) {
  const Span& span = steps.spans[index];
  StepRow row{.allocator = allocator, .allocated = figures.allocated, .span = index};
  if (steps.is_step(index)) {
    row.step_id = steps.list[steps.index_at(index).value()].id;
  } else if (span.kind != SpanKind::kMarker && !span.is_from_agent()) {
    row.step_id = span.step_id;
  }
  if (span.function != kNoFunction) row.known_by = steps.functions[span.function].sample;
  if (account.has_buffers) {
    row.start = figures.start;
    row.peak = figures.peak;
    row.retained = retained;
  }
  return row;
}

void add_special_ids(std::vector<StepRow>& rows, const Accounts& accounts, const Selection& selection) {
  for (int64_t id = -1; is_special_step_id(id); --id) {
    for (const AllocatorId allocator : selection.allocators()) {
      const std::map<int64_t, Bytes>& by_id = accounts[allocator].totals.bytes_by_special_step_id;
      if (!by_id.contains(id) || by_id.at(id) == 0) continue;
      rows.push_back({.step_id = id, .allocator = allocator, .role = CallRole::kSpecialId, .allocated = by_id.at(id)});
    }
  }
}

}  // namespace

std::vector<StepRow> step_rows(const Session& session) {
  const Steps& steps = session.run().steps;
  const Selection& selection = session.selection();

  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = session.run().accounts[allocator];
    const std::vector<SpanFigures> figures = figures_by_step(steps, account);
    const std::vector<Bytes> retained = retained_bytes(leaks_of(session).sites, allocator, steps.list.size(),
                                                       [&](SpanIndex span) { return steps.index_at(span); });
    for (StepIndex step = 0; step < steps.list.size(); ++step) {
      if (!selection.has_step(step)) continue;
      rows.push_back(make_row(steps, steps.list[step].span, allocator, account, figures[step], retained[step]));
      StepRow& row = rows.back();
      row.step = steps.list[step].number;
      row.count = steps.list[step].count;
      row.is_folded = !steps.has_every_event(step);
      // A fold has each kernel's total, but not by step.
      if (row.is_folded && selection.limits_kernels()) row.allocated.reset();
    }
  }
  if (!std::ranges::is_sorted(rows, {}, &StepRow::step)) std::ranges::stable_sort(rows, {}, &StepRow::step);
  return rows;
}

std::vector<StepRow> call_rows(const Session& session) {
  const Steps& steps = session.run().steps;
  const Selection& selection = session.selection();

  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = session.run().accounts[allocator];
    const std::vector<SpanFigures> figures = figures_by_span(steps, account);
    const std::vector<Bytes> retained = retained_bytes(leaks_of(session).sites, allocator, steps.spans.size(),
                                                       [](SpanIndex span) { return std::optional<size_t>(span); });
    for (SpanIndex span = 1; span < steps.spans.size(); ++span) {
      if (steps.spans[span].kind == SpanKind::kMarker || !selection.has_span(span)) continue;
      rows.push_back(make_row(steps, span, allocator, account, figures[span], retained[span]));
      StepRow& row = rows.back();
      row.step = steps.number_at(span);
      row.role = role_of(steps, span);
      row.count = steps.spans[span].count;
      row.is_folded = !steps.has_every_event({steps.spans[span].first, steps.spans[span].last});
      if (row.is_folded && selection.limits_kernels()) row.allocated.reset();
    }
  }
  std::ranges::stable_sort(rows, {}, &StepRow::span);
  const bool lacks_kernels_part = selection.limits_kernels() && !steps.folded.empty();
  if (!selection.limits_steps() && !lacks_kernels_part) add_special_ids(rows, session.run().accounts, selection);
  return rows;
}

std::optional<int64_t> batch_size_of(const Run& run) {
  if (run.steps.list.empty()) return std::nullopt;
  const auto first = std::ranges::lower_bound(run.agent.batches, run.steps.list.front().span, {}, &SeenBatch::span);
  if (first == run.agent.batches.end()) return std::nullopt;
  return first->size;
}

}  // namespace mlog
