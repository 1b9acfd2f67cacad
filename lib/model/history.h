// How much of some set of buffers was live as the run went on.
#pragma once

#include <cstdint>
#include <vector>

#include "base/sizes.h"

namespace mlog {

// The figures hold until the next point.
struct LevelPoint {
  uint32_t place = 0;  // A span, or a stretch.
  uint32_t tick = 0;   // Counts the spans that could be steps.
  Bytes requested = 0;
  Bytes held = 0;  // With padding.
  int64_t buffers = 0;
};

struct History {
  std::vector<LevelPoint> points;
  // Of the buffers that were freed before the last point's time: in spans by step, and in events by stretch.
  uint32_t longest_life = 0;
  bool thinned = false;  // A point stands for several steps.
};

// Whether the run has steps to judge by is known only at its end, so both are kept.
struct Histories {
  History by_step;     // The level as each span began that could be a step.
  History by_stretch;  // The lowest level in each stretch of allocations.
};

}  // namespace mlog
