#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mlog {

// A figure at the start of each step, kept as its changes. Steps count from 0 here, and ranges leave out their end.
class Series {
 public:
  struct Point {
    int64_t step;
    int64_t value;
  };

  Series() = default;
  // Each value is an amount by which the figure moves. They may come in any order.
  static Series of_changes(std::vector<Point> changes);

  // The first is at step 0, and each differs from the one before.
  std::span<const Point> points() const { return points_; }
  // From the one that holds at `first`. Never empty.
  std::span<const Point> points_in(int64_t first, int64_t end) const;

  int64_t at(int64_t step) const { return points_in(step, step + 1).front().value; }
  int64_t lowest(int64_t first, int64_t end) const;
  int64_t highest(int64_t first, int64_t end) const;
  // The farthest that it falls below an earlier high.
  int64_t deepest_dip(int64_t first, int64_t end) const;
  // The first step at which it is at its highest.
  int64_t top_step(int64_t first, int64_t end) const;

 private:
  std::vector<Point> points_{{0, 0}};
};

}  // namespace mlog
