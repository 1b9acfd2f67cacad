#pragma once

#include <span>
#include <vector>

#include "base/sizes.h"
#include "replay/span.h"

namespace mlog {

// A site's live bytes at the start of each possible step. Only changes are kept, and a long history is thinned
// to the lowest level in each stretch, so memory does not grow with sites times steps.
class LevelHistory {
 public:
  struct Point {
    SpanIndex span;
    uint32_t tick;  // Counts the possible steps, to keep the stretches even.
    // These hold until the next point.
    Bytes requested;
    Bytes held;  // With padding.
    int64_t buffers;
  };

  void record(const Point& point);
  // Makes the recent part as coarse as the rest, so that its noise is not mistaken for a rise.
  void finish(uint32_t last_tick);

  std::span<const Point> points() const { return points_; }

 private:
  void thin(uint32_t last_tick);

  std::vector<Point> points_;
  bool thinned_ = false;
};

}  // namespace mlog
