#pragma once

#include "analyze/memory_curve.h"
#include "view/subject.h"

namespace mlog {

// The allocators that get charts, and how finely, so that the page stays small for any log.
std::vector<AllocatorId> charted_allocators(const Run& run, const Selection& selection);
size_t points_per_curve(size_t curve_count);

// One HTML file that needs nothing else: the figures as JSON, and a script that draws them.
void write_report(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals,
                  std::vector<MemoryCurve> curves, Output& output);

}  // namespace mlog
