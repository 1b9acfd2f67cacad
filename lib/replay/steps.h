#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "replay/function_catalog.h"
#include "replay/span.h"

namespace mlog {

enum class StepSource : uint8_t { kNone, kMarkers, kSessionIds, kMainLoop, kStepKernel, kEachCall };

struct Step {
  int64_t number = 0;  // What a person types.
  std::optional<int64_t> id;
  SpanIndex span = 0;
};

using StepIndex = size_t;

// With fewer steps, growth cannot be told from warm-up.
constexpr size_t kStepsForVerdict = 8;

// A run's steps, in the order in which they began.
struct Steps {
  StepSource source = StepSource::kNone;
  std::vector<Step> list;
  std::optional<Function> loop;  // For kMainLoop.

  // The step that a span is, or runs in or after. Nothing before the first step.
  std::optional<StepIndex> index_at(SpanIndex span) const;
  std::optional<int64_t> number_at(SpanIndex span) const;
  bool is_step(SpanIndex span) const;
};

Steps choose_steps(const std::deque<Span>& spans, const std::vector<Function>& functions, bool by_step_kernel);

// How many markers follow the one before with nothing between them, in bunches.
int64_t count_bunched_markers(const std::deque<Span>& spans);
// How often markers that mostly count in ones jump ahead.
int64_t count_marker_jumps(const std::deque<Span>& spans);

}  // namespace mlog
