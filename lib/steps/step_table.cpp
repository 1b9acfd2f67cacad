#include "steps/step_table.h"

#include <algorithm>
#include <numeric>

#include "tf/kernels.h"

namespace mlog {
namespace {

// The highest level over any range of spans, in logarithmic time: steps may overlap for long.
class PeakIndex {
 public:
  explicit PeakIndex(const Account& account)
      : account_(account), size_(account.history.segments.size()), tree_(2 * size_) {
    for (size_t i = 0; i < size_; ++i) tree_[size_ + i] = account.history.segments[i].peak;
    for (size_t i = size_; i-- > 1;) tree_[i] = std::max(tree_[2 * i], tree_[2 * i + 1]);
  }

  // The level as `begin` starts, and the highest from then until `end` starts.
  SpanFigures levels_between(SpanIndex begin, SpanIndex end) const {
    const size_t first = first_segment_from(begin);
    Bytes start = account_.live;
    if (first < size_) start = account_.history.segments[first].start;
    Bytes peak = start;
    size_t low = size_ + first;
    size_t high = size_ + first_segment_from(end);
    for (; low < high; low /= 2, high /= 2) {
      if (low % 2 == 1) peak = std::max(peak, tree_[low++]);
      if (high % 2 == 1) peak = std::max(peak, tree_[--high]);
    }
    return {.start = start, .peak = peak};
  }

 private:
  size_t first_segment_from(SpanIndex span) const {
    return static_cast<size_t>(std::ranges::lower_bound(account_.history.segments, span, {}, &Segment::span) -
                               account_.history.segments.begin());
  }

  const Account& account_;
  size_t size_;
  std::vector<Bytes> tree_;
};

// `starts` are the spans, in order, at which the stretches begin.
std::vector<SpanFigures> figures_between(const Steps& steps, const Account& account,
                                         const std::vector<SpanIndex>& starts) {
  const PeakIndex peaks(account);
  std::vector<SpanFigures> figures(starts.size());
  for (size_t i = 0; i < starts.size(); ++i) {
    auto next = static_cast<SpanIndex>(steps.spans.size());
    if (i + 1 < starts.size()) next = starts[i + 1];
    const SpanIndex last_own = steps.spans[starts[i]].last_span;
    figures[i] = peaks.levels_between(starts[i], std::max(next, last_own));
    if (const auto overrun = account.history.overruns.find(starts[i]); overrun != account.history.overruns.end()) {
      figures[i].peak = std::max(figures[i].peak, overrun->second.peak_in_last_span);
    }
  }
  const auto add_allocated = [&](SpanIndex span, Bytes bytes) {
    const auto after = static_cast<size_t>(std::ranges::upper_bound(starts, span) - starts.begin());
    if (after > 0) figures[after - 1].allocated += bytes;
  };
  for (const Segment& segment : account.history.segments) add_allocated(segment.span, segment.allocated);
  for (const auto& [span, overrun] : account.history.overruns) add_allocated(span, overrun.allocated);
  return figures;
}

}  // namespace

std::vector<SpanFigures> figures_by_step(const Steps& steps, const Account& account) {
  std::vector<SpanIndex> starts(steps.list.size());
  std::ranges::transform(steps.list, starts.begin(), &Step::span);
  return figures_between(steps, account, starts);
}

std::vector<SpanFigures> figures_by_span(const Steps& steps, const Account& account) {
  std::vector<SpanIndex> starts(steps.spans.size());
  std::iota(starts.begin(), starts.end(), 0);
  return figures_between(steps, account, starts);
}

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
  if (steps.spans[span].step_id == kEagerStepId) return CallRole::kEagerOps;
  return CallRole::kOtherCall;
}

StepRow make_row(const Steps& steps, SpanIndex index, AllocatorId allocator, const Account& account,
                 const SpanFigures& figures, Bytes retained) {
  const Span& span = steps.spans[index];
  StepRow row{.allocator = allocator, .allocated = figures.allocated, .span = index};
  if (span.kind != SpanKind::kMarker) row.step_id = span.step_id;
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

std::vector<StepRow> step_rows(const Steps& steps, const Accounts& accounts, std::span<const LeakSite> candidates,
                               const Selection& selection) {
  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = accounts[allocator];
    const std::vector<SpanFigures> figures = figures_by_step(steps, account);
    const std::vector<Bytes> retained =
        retained_bytes(candidates, allocator, steps.list.size(), [&](SpanIndex span) { return steps.index_at(span); });
    for (StepIndex step = 0; step < steps.list.size(); ++step) {
      if (!selection.has_step(step)) continue;
      rows.push_back(make_row(steps, steps.list[step].span, allocator, account, figures[step], retained[step]));
      rows.back().step = steps.list[step].number;
    }
  }
  if (!std::ranges::is_sorted(rows, {}, &StepRow::step)) std::ranges::stable_sort(rows, {}, &StepRow::step);
  return rows;
}

std::vector<StepRow> call_rows(const Steps& steps, const Accounts& accounts, std::span<const LeakSite> candidates,
                               const Selection& selection) {
  std::vector<StepRow> rows;
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = accounts[allocator];
    const std::vector<SpanFigures> figures = figures_by_span(steps, account);
    const std::vector<Bytes> retained = retained_bytes(candidates, allocator, steps.spans.size(),
                                                       [](SpanIndex span) { return std::optional<size_t>(span); });
    for (SpanIndex span = 1; span < steps.spans.size(); ++span) {
      if (steps.spans[span].kind == SpanKind::kMarker || !selection.has_span(span)) continue;
      rows.push_back(make_row(steps, span, allocator, account, figures[span], retained[span]));
      rows.back().step = steps.number_at(span);
      rows.back().role = role_of(steps, span);
    }
  }
  std::ranges::stable_sort(rows, {}, &StepRow::span);
  if (!selection.limits_steps()) add_special_ids(rows, accounts, selection);
  return rows;
}

}  // namespace mlog
