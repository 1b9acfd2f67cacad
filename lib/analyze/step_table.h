#pragma once

#include <optional>
#include <vector>

#include "analyze/leaks.h"
#include "analyze/selection.h"

namespace mlog {

// A step, or with --calls a call, on one allocator. Levels are absent where the allocator has no ids.
struct StepRow {
  std::optional<int64_t> step;
  std::optional<int64_t> step_id;
  AllocatorId allocator;
  std::optional<Bytes> start;
  std::optional<Bytes> peak;
  Bytes allocated;
  std::optional<Bytes> retained;
  std::optional<SpanIndex> span;  // Absent for the ids -1 to -6.
};

// By step number, then allocator.
std::vector<StepRow> step_rows(const Run& run, const Leaks& leaks, const Selection& selection);
// Every call in order, then what was allocated under the ids -1 to -6.
std::vector<StepRow> call_rows(const Run& run, const Leaks& leaks, const Selection& selection);

}  // namespace mlog
