#pragma once

#include <optional>
#include <vector>

#include "replay/run.h"

namespace mlog {

struct SpanFigures {
  Bytes start = 0;
  Bytes peak = 0;
  Bytes allocated = 0;
};

// One allocator's figures for each step, in the order of run.steps.
std::vector<SpanFigures> figures_by_step(const Run& run, AllocatorId allocator);
// The same for each span. A call is given the time until the next has begun and its own last record has passed.
std::vector<SpanFigures> figures_by_span(const Run& run, AllocatorId allocator);

}  // namespace mlog
