#include "model/account.h"

#include <algorithm>
#include <numeric>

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

std::optional<Bytes> Account::known_peak() const {
  if (!has_buffers) return std::nullopt;
  return peak.bytes;
}

std::optional<Bytes> Account::reported_peak_bytes() const {
  if (!reported_peak) return std::nullopt;
  return reported_peak->bytes;
}

std::optional<AllocatorId> Accounts::find(std::string_view name, const Names& names) const {
  for (const AllocatorId allocator : reported) {
    if (names[allocator] == name) return allocator;
  }
  return std::nullopt;
}

std::vector<std::string> Accounts::list_names(const Names& names) const {
  std::vector<std::string> list;
  list.reserve(reported.size());
  for (const AllocatorId allocator : reported) list.push_back(names[allocator]);
  return list;
}

std::vector<SpanFigures> figures_by_step(const Steps& steps, const Account& account) {
  std::vector<SpanIndex> starts(steps.list.size());
  std::ranges::transform(steps.list, starts.begin(), &Step::span);
  return figures_between(steps, account, starts);
}

std::vector<std::optional<Bytes>> peaks_by_phase(const Steps& steps, const Account& account) {
  const Phases& phases = steps.phases;
  std::vector<std::optional<Bytes>> peaks(phases.size());
  const PeakIndex levels(account);
  for (SpanIndex first = 0, end = 0; first < phases.by_span.size(); first = end) {
    while (end < phases.by_span.size() && phases.at(end) == phases.at(first)) ++end;
    const std::optional<Bytes> peak = levels.levels_between(first, end).peak;
    for (PhaseIndex phase = phases.at(first); phase != kNoPhase; phase = phases[phase].parent) {
      if (phases[phase].is_listed) peaks[phase] = std::max(peaks[phase], peak);
    }
  }
  return peaks;
}

std::vector<SpanFigures> figures_by_span(const Steps& steps, const Account& account) {
  std::vector<SpanIndex> starts(steps.spans.size());
  std::iota(starts.begin(), starts.end(), 0);
  return figures_between(steps, account, starts);
}

}  // namespace mlog
