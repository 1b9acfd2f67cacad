// The questions that take a second pass over a log, since its steps are known only at the end of the first.
#pragma once

#include "kernels/kernel_totals.h"
#include "log_file.h"
#include "report/samples.h"
#include "session/selection.h"

namespace mlog {

struct TotalledLog {
  ReplayedLog log;
  std::vector<KernelRow> totals;
};

struct FirstPass {
  ReplayedLog log;
  RenamedBuffers::Matches renamed;

  // It points into the log.
  Selection select(const Filters& filters) const;
};

// For a report that then follows a second pass, event by event.
FirstPass replay_before_streaming(LogFile& file, const Filters& filters);
// Replays a log with its peaks limited to the filters' steps.
ReplayedLog replay_for_steps(LogFile& file, const Filters& filters);
// The same for all but the first steps. There is no second pass unless a peak lies in them.
std::vector<ReplayedLog> replay_processes_after_warm_up(LogFile& file, size_t steps);
// With its peaks and its totals limited to the filters' steps.
TotalledLog replay_with_totals(LogFile& file, const Filters& filters, Grouping grouping, Needs needs);
std::vector<TotalledLog> replay_processes_with_totals(LogFile& file, const Filters& filters, Needs needs);
// What was live at some moments of the same run as `first`.
std::vector<SampledAllocator> sample_again(LogFile& file, const ReplayedLog& first,
                                           std::vector<SampledAllocator> wanted);
// The first process of a recording in which an allocation failed; else the first.
ReplayedLog replay_failed_process(LogFile& file, Needs needs);

}  // namespace mlog
