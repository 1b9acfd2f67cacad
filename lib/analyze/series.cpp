#include "analyze/series.h"

#include <algorithm>

namespace mlog {

Series Series::of_changes(std::vector<Point> changes) {
  std::ranges::sort(changes, {}, &Point::step);
  Series series;
  std::vector<Point>& points = series.points_;
  for (const Point& change : changes) {
    if (change.step != points.back().step) points.push_back({change.step, points.back().value});
    points.back().value += change.value;
  }
  const auto same_value = [](const Point& a, const Point& b) { return a.value == b.value; };
  points.erase(std::unique(points.begin(), points.end(), same_value), points.end());
  return series;
}

std::span<const Series::Point> Series::points_in(int64_t first, int64_t end) const {
  const auto after_first = std::ranges::upper_bound(points_.begin() + 1, points_.end(), first, {}, &Point::step);
  return {after_first - 1, std::ranges::lower_bound(after_first, points_.end(), end, {}, &Point::step)};
}

int64_t Series::lowest(int64_t first, int64_t end) const {
  return std::ranges::min(points_in(first, end), {}, &Point::value).value;
}

int64_t Series::highest(int64_t first, int64_t end) const {
  return std::ranges::max(points_in(first, end), {}, &Point::value).value;
}

int64_t Series::deepest_dip(int64_t first, int64_t end) const {
  int64_t high = 0;
  int64_t deepest = 0;
  for (const Point& point : points_in(first, end)) {
    high = std::max(high, point.value);
    deepest = std::max(deepest, high - point.value);
  }
  return deepest;
}

int64_t Series::top_step(int64_t first, int64_t end) const {
  return std::max(first, std::ranges::max(points_in(first, end), {}, &Point::value).step);
}

}  // namespace mlog
