// Memory by step, as the columns of a chart: `summary` draws one row of them, and `watch` a screen.
#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/run.h"
#include "session/session.h"

namespace mlog {

// Both give a figure for each entry of the steps' list, or none if the log does not show them.
std::vector<Bytes> peaks_by_step(const Run& run, AllocatorId allocator);
// The process's own memory. A step without a sample has the figure of the one before.
std::vector<Bytes> rss_by_step(const Run& run);

// Shares the selected steps among at most `width` columns, each with the highest figure of its steps.
std::vector<Bytes> chart_columns(const Session& session, std::span<const Bytes> by_step, size_t width);

}  // namespace mlog
