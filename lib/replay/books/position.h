#pragma once

#include "model/steps.h"

namespace mlog {

// Where in its run an event stands.
struct Position {
  Time time = 0;
  SpanIndex span = 0;
  SpanIndex owner = 0;  // The span of the event's own call, which may have begun earlier.
  SpanIndex last_possible_step = 0;
  int64_t time_micros = 0;
};

}  // namespace mlog
