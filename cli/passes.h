#pragma once

#include "analyze/kernel_totals.h"
#include "log_file.h"

namespace mlog {

struct TotalledRun {
  Subject subject;
  std::vector<KernelRow> totals;
};

// Replays a log with its peaks, and any totals, limited to the filters' steps. That takes a second pass,
// since the steps are known only at the end of the first.
Subject replay_for_steps(LogFile& log, const Filters& filters);
// The same for all but the first steps. There is no second pass unless a peak lies in them.
Subject replay_after_warm_up(LogFile& log, size_t steps);
TotalledRun replay_with_totals(LogFile& log, const Filters& filters, Grouping grouping, Needs needs);

}  // namespace mlog
