#include "replay/steps/markers.h"

namespace mlog {
namespace {

// How often markers that mostly count in ones jump ahead.
int64_t count_marker_jumps(const std::deque<Span>& spans) {
  int64_t ones = 0;
  int64_t jumps = 0;
  std::optional<int64_t> before;
  for (const Span& span : spans) {
    if (span.kind != SpanKind::kMarker || !span.announced) continue;
    if (before && span.step_id > *before) {
      if (span.step_id - 1 == *before) {
        ++ones;
      } else {
        ++jumps;
      }
    }
    before = span.step_id;
  }
  // A job that prints every tenth step has lost none.
  if (jumps >= ones) return 0;
  return jumps;
}

// How many markers stand in bunches, with nothing between them.
int64_t count_bunched_markers(const std::deque<Span>& spans) {
  // A step or two may really be empty.
  constexpr int64_t kSmallestBunch = 3;
  int64_t bunched = 0;
  int64_t bunch = 1;
  for (size_t i = 1; i < spans.size(); ++i) {
    const bool adjoins = spans[i].kind == SpanKind::kMarker && spans[i - 1].kind == SpanKind::kMarker &&
                         spans[i].first == spans[i - 1].first + 1;
    if (!adjoins) bunch = 0;
    ++bunch;
    if (bunch == kSmallestBunch) bunched += kSmallestBunch;
    if (bunch > kSmallestBunch) ++bunched;
  }
  return bunched;
}

}  // namespace

Warnings assess_markers(const Steps& steps) {
  Warnings warnings;
  if (const int64_t jumps = count_marker_jumps(steps.spans)) warnings.push_back({Anomaly::kSkippedStepMarkers, jumps});
  const int64_t bunched = count_bunched_markers(steps.spans);
  const bool most_are_bunched = bunched * 2 > std::ssize(steps.list);
  if (most_are_bunched) warnings.push_back({Anomaly::kBufferedStepMarkers, bunched});
  return warnings;
}

}  // namespace mlog
