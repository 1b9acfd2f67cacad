// Whether one group of buffers grows, taken by itself. docs/leaks.md gives the rules in words.
#pragma once

#include <optional>

#include "analyze/candidates.h"
#include "analyze/trend.h"

namespace mlog {

struct Growth {
  Climb climb;
  bool is_sure = false;     // Otherwise it has risen, but there is doubt that it goes on.
  bool in_buffers = false;  // The climb is in their number, as their bytes are too noisy.
  bool is_stuck = false;    // The climb is that of the stuck buffers alone.
  int64_t steps = 0;        // That the climb was sought in: fewer than the run's, if it was released after them.
  bool released = false;
  Series bytes{};  // That climbed.
};

// Of the stuck buffers. `fewest_rises` make it sure, unless they are regular.
std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock, int64_t fewest_rises);
// Of all that a group holds between steps.
std::optional<Growth> growth_of_levels(const Levels& levels, const RunClock& clock);

}  // namespace mlog
