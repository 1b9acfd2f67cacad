#pragma once

#include <vector>

#include "model/account.h"
#include "model/steps.h"

namespace mlog {

struct SpanFigures {
  Bytes start = 0;
  Bytes peak = 0;
  Bytes allocated = 0;
};

// One allocator's figures for each step, in their order.
std::vector<SpanFigures> figures_by_step(const Steps& steps, const Account& account);
// The same for each span. A call is given the time until the next has begun and its own last record has passed.
std::vector<SpanFigures> figures_by_span(const Steps& steps, const Account& account);

}  // namespace mlog
