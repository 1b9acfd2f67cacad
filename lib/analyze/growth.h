// Whether one group of buffers grows, taken by itself. docs/verdicts.md gives the rules in words.
#pragma once

#include <optional>

#include "analyze/candidates.h"
#include "analyze/trend.h"

namespace mlog {

// The three ways of looking at a group.
enum class Measure : uint8_t {
  kStuckBytes,
  kBytes,
  kBuffers,  // Their number, which is steady where their sizes are not.
};

struct Growth {
  Climb climb;
  Measure measure = Measure::kBytes;
  bool is_sure = false;       // Otherwise it has risen, but there is doubt that it goes on.
  bool gains_buffers = true;  // Otherwise its buffers get larger.
  int64_t steps = 0;          // That the climb was sought in: fewer than the run's, if the pile is released after them.
  Series bytes{};
};

// By whichever measure is surest. Nothing if the group is level.
std::optional<Growth> find_growth(const Levels& levels, const StuckBuffers& stuck, const RunClock& clock);
// By the stuck buffers alone.
std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock);

// Whether a rise that is not sure is only that of a cache: the pile has stopped gaining buffers, and new ones go on
// taking the place of old ones.
bool is_filled_cache(const Growth& growth, const Buffers& pile, const Levels& levels, const RunClock& clock);

}  // namespace mlog
