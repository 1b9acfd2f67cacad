// Which steps are worth showing in full.
#pragma once

#include <optional>
#include <vector>

#include "model/run.h"
#include "report/samples.h"
#include "session/selection.h"

namespace mlog {

struct CloseUp {
  std::optional<StepIndex> step;  // Absent: all that comes before the first step, or a run that has none.
  TimeWindow window;
  bool is_chosen = false;
  bool has_peak = false;
  bool has_failure = false;
  bool is_typical = false;
};

// The one whose allocated bytes are the median. The first step warms up and the last has the exit, so neither counts.
std::optional<StepIndex> typical_step(const Steps& steps, const Account& account, std::optional<StepIndex> other_than);

// The most wanted first: the first step that is selected, the peak's, that of a failure in this span, and then up to
// `most_chosen` selected steps in all or, without a selection, a typical one.
std::vector<CloseUp> choose_close_ups(const Steps& steps, const Account& account, const Selection& selection,
                                      std::optional<SpanIndex> failure, size_t most_chosen);

// What the report looks at closely. That is settled between the first pass over the log and the second.

struct AllocatorPlan {
  AllocatorId allocator;
  size_t cells = 0;  // Of the chart of the whole run.
  std::vector<CloseUp> close_ups;
};

struct ReportPlan {
  const Steps* steps;
  std::vector<AllocatorPlan> allocators{};
  int64_t chosen_steps = 0;

  // For each allocator: the whole run, and then each close-up.
  std::vector<SampledAllocator> sampling() const;
};

// The selection's steps are those to show in full. The plan points into the run.
ReportPlan plan_report(const Run& run, const Selection& selection);

// Whether it is a failure of this allocator in this run.
bool failed_on(const LoggedFailure& logged, AllocatorId allocator, const Run& run);

}  // namespace mlog
