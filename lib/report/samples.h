// The moments that the report shows: which they are, and what is live at each. No thinning ever loses a peak.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "model/buffer.h"
#include "model/run.h"
#include "model/steps.h"
#include "session/selection.h"
#include "session/session.h"

namespace mlog {

// The level after all that happened at one time.
struct LevelSample {
  Time time = 0;
  int64_t changes = 0;  // The times at which the level was changed, up to this one, since sampling began.
  Bytes bytes = 0;
  Bytes folded = 0;  // The part of that for which a folded recording has no buffers.
};

// The times, in order, at which stretches begin.
using Cells = std::vector<Time>;

// At most `count` of one length.
Cells even_cells(TimeWindow window, size_t count);
// About `count`, which are narrow both where each event has the same width and where each step has.
Cells cells_of_run(const Steps& steps, size_t count);

// Keeps the first sample, the last, and the first of each cell's highest. A level that holds through an empty cell is
// kept too. So about one for each cell is left.
void thin_samples(std::vector<LevelSample>& samples, const Cells& cells);
// The first of the highest, which is the one that `peak` tells of. There must be a sample.
size_t highest_sample(const std::vector<LevelSample>& samples);

// A stretch of time to sample. It keeps every change, unless there are more than `most`: then it is thinned to cells.
struct SampledWindow {
  TimeWindow window;
  size_t most = 0;
  Cells cells;
  std::vector<LevelSample> samples{};  // The first is the level just before the window.
  bool is_thinned = false;
};

struct SampledAllocator {
  AllocatorId allocator;
  std::vector<SampledWindow> windows;
  // All that are live at any sample, as they were when they ended. A role depends on that.
  std::deque<Buffer> buffers{};

  // Of the samples of all windows, in order.
  std::vector<Time> sample_times() const;
};

// Follows a second pass, to learn what was live at the samples of these windows.
std::vector<SampledAllocator> sample_again(const Session& session, std::vector<SampledAllocator> wanted);

// A step that is worth showing in full.
struct DetailedStep {
  std::optional<StepIndex> step;  // Absent: all that comes before the first step, or a run that has none.
  TimeWindow window;
  bool is_chosen = false;
  bool has_peak = false;
  bool has_failure = false;
  bool is_typical = false;
};

// The most wanted first: the first step that is selected, the peak's, that of a failure in this span, and then up to
// `most_chosen` selected steps in all or, without a selection, a typical one.
std::vector<DetailedStep> choose_detailed_steps(const Steps& steps, const Account& account, const Selection& selection,
                                                std::optional<SpanIndex> failure, size_t most_chosen);

struct AllocatorPlan {
  AllocatorId allocator;
  size_t cells = 0;  // Of the chart of the whole run.
  std::vector<DetailedStep> detailed_steps;
};

// What the report looks at closely. That is settled between the first pass over the log and the second.
struct ReportPlan {
  const Steps* steps;
  std::vector<AllocatorPlan> allocators{};
  int64_t chosen_steps = 0;

  // For each allocator: the whole run, and then each detailed step.
  std::vector<SampledAllocator> sampling() const;
};

// The selection's steps are those to show in full. The plan points into the run.
ReportPlan plan_report(const Run& run, const Selection& selection);

// Whether it is a failure of this allocator in this run.
bool failed_on(const LoggedFailure& logged, AllocatorId allocator, const Run& run);

}  // namespace mlog
