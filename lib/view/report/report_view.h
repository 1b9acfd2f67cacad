#pragma once

#include <vector>

#include "analyze/memory_curve.h"
#include "io/output.h"
#include "view/replayed_log.h"

namespace mlog {

// The allocators that get charts, and how finely, so that the page stays small for any log.
std::vector<AllocatorId> charted_allocators(const Accounts& accounts, const Selection& selection);
size_t points_per_curve(size_t curve_count);

// One HTML file that needs nothing else: the figures as JSON, and a script that draws them.
void write_report(const ReplayedLog& log, const Selection& selection, std::vector<KernelRow> totals,
                  std::vector<MemoryCurve> curves, Output& output);

}  // namespace mlog
