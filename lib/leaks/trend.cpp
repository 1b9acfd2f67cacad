#include "leaks/trend.h"

#include <algorithm>
#include <cstdlib>

namespace mlog {
namespace {

using Point = Series::Point;

// With this many rises, a climb's late part can be told from its early part.
constexpr int64_t kRisesOfLongClimb = 2 * kManyRises;
// An epoch's end, or a slow thread, may shift a rise now and then.
constexpr double kShareOfRegularWaits = 0.75;
// A leak that comes at random seldom waits this many times longer than it ever has.
constexpr int64_t kWaitsUntilOverdue = 2;
// The bytes of a full cache, and the length of a queue, wander. In half a run they hardly ever gain this many times
// their deepest dip.
constexpr int64_t kGainForEachDip = 4;
// Below this share of its earlier pace, a climb has changed: chance alone slows a leak by less.
constexpr double kShareOfSamePace = 0.5;
// A leak that ends its job may fill under a tenth of a long run. This many steps are enough to judge any run by.
constexpr int64_t kStepsOfLastingClimb = 8;
// A cache of whatever values occur gains less than this share of its first half's gain in the second half.
constexpr double kShareOfFading = 1.0 / 3;
// Such a cache slows by more than this from each quarter to the next.
constexpr double kShareOfSteady = 0.75;

// Each rise with the level that it never goes below again. The first point is no rise, but the level after warm-up.
std::vector<Point> lasting_levels(const Series& series, int64_t steps) {
  const std::span<const Point> points = series.points_in(kWarmUpSteps, steps);
  std::vector<int64_t> lowest_from(points.size() + 1, INT64_MAX);
  for (size_t i = points.size(); i > 0; --i) lowest_from[i - 1] = std::min(lowest_from[i], points[i - 1].value);

  std::vector<Point> levels{{kWarmUpSteps, points.front().value}};
  int64_t high_at_last_rise = points.front().value;
  int64_t high = high_at_last_rise;
  for (size_t i = 1; i < points.size(); ++i) {
    high = std::max(high, points[i].value);
    if (lowest_from[i] <= high_at_last_rise) continue;
    levels.push_back({points[i].step, lowest_from[i]});
    high_at_last_rise = high;
  }
  return levels;
}

std::vector<int64_t> sorted_waits(std::span<const Point> rises) {
  std::vector<int64_t> waits;
  for (size_t i = 1; i < rises.size(); ++i) waits.push_back(rises[i].step - rises[i - 1].step);
  std::sort(waits.begin(), waits.end());
  return waits;
}

std::optional<int64_t> period_of(std::span<const Point> rises) {
  // Of a long climb only the later half counts, as something else may have risen beside it at first.
  if (std::ssize(rises) >= kRisesOfLongClimb) rises = rises.subspan(rises.size() / 2);
  const std::vector<int64_t> waits = sorted_waits(rises);
  if (waits.empty()) return std::nullopt;
  const int64_t usual = waits[waits.size() / 2];
  // Two rises are regular only if the first took as long as the second: a leak at each epoch's end.
  if (waits.size() == 1 && std::abs(rises.front().step - usual) > 1) return std::nullopt;
  const auto regular = static_cast<double>(std::ranges::count(waits, usual));
  if (regular < kShareOfRegularWaits * static_cast<double>(waits.size())) return std::nullopt;
  return usual;
}

double slope(const Point& from, const Point& to) {
  return static_cast<double>(to.value - from.value) / static_cast<double>(to.step - from.step);
}

// The true average: over whole periods if there are any, and without a cache that filled beside the leak.
double pace_of(std::span<const Point> levels, const Climb& climb, int64_t steps, bool from_the_start) {
  const std::span<const Point> rises = levels.subspan(1);
  const Point last_step{steps - 1, levels.back().value};
  if (rises.size() == 1) return slope(levels.front(), last_step);
  double whole = slope(rises.front(), rises.back());
  if (from_the_start && !climb.period) whole = slope(levels.front(), last_step);
  if (std::ssize(rises) < kRisesOfLongClimb) return whole;
  const Point& three_quarters_in = rises[rises.size() * 3 / 4 - 1];
  const double lately = slope(three_quarters_in, rises.back());
  if (lately < kShareOfSamePace * whole) return lately;
  return whole;
}

// `quarter` counts from 1.
double gain_in_quarter(const Series& series, int64_t quarter, int64_t steps) {
  const int64_t before = std::max(kWarmUpSteps, steps * (quarter - 1) / 4 - 1);
  return static_cast<double>(series.at(steps * quarter / 4 - 1) - series.at(before));
}

bool stands_out_from_dips(const Series& series, int64_t steps) {
  const int64_t late_gain = series.at(steps - 1) - series.at(middle_of(steps));
  return late_gain / kGainForEachDip >= series.deepest_dip(kWarmUpSteps, steps);
}

// A burst in the last moments of a long run may be results that are being gathered.
bool has_lasted(const Climb& climb, int64_t steps) {
  return steps - climb.start >= std::min(last_moments_of(steps), kStepsOfLastingClimb);
}

// A cache of whatever values occur fills ever more slowly, and never quite stops. A leak beside a cache that has
// filled slows once, and then stays steady.
bool is_dying_away(const Series& series, const Climb& climb, int64_t steps) {
  const double first_half = gain_in_quarter(series, 1, steps) + gain_in_quarter(series, 2, steps);
  const double third = gain_in_quarter(series, 3, steps);
  const double fourth = gain_in_quarter(series, 4, steps);
  const bool ends_steadily = climb.late_rises >= kFewestRises && fourth >= kShareOfSteady * third;
  return climb.rises >= kRisesOfLongClimb && third + fourth < kShareOfFading * first_half && !ends_steadily;
}

}  // namespace

Series Series::of_changes(std::vector<Point> changes) {
  if (!std::ranges::is_sorted(changes, {}, &Point::step)) std::ranges::sort(changes, {}, &Point::step);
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

bool is_convincing(int64_t rises, const Climb& climb) {
  return rises >= kManyRises || (rises >= kFewestRises && climb.period);
}

// A queue can get longer three times by chance. So it takes many rises, or regular ones; and late ones, unless they
// are those of one buffer, which may double at ever longer intervals.
bool is_sure_level_climb(const Climb& climb, bool is_one_buffer) {
  if (!climb.goes_on || !climb.is_clear) return false;
  if (is_one_buffer) return is_convincing(climb.rises, climb);
  return is_convincing(climb.late_rises, climb) && climb.keeps_its_pace;
}

std::optional<Climb> find_climb(const Series& series, int64_t steps, int64_t allowed_pause) {
  const int64_t middle = middle_of(steps);
  if (series.points_in(0, steps).back().step <= std::max(middle, kWarmUpSteps)) return std::nullopt;
  const std::vector<Point> levels = lasting_levels(series, steps);
  const std::span<const Point> rises = std::span(levels).subspan(1);
  if (rises.empty() || rises.back().step <= middle) return std::nullopt;

  Climb climb{.start = rises.front().step,
              .last_rise = rises.back().step,
              .rises = std::ssize(rises),
              .late_rises = std::ranges::count_if(rises, [&](const Point& rise) { return rise.step > middle; }),
              .period = period_of(rises)};
  const int64_t longest_wait = rises.size() == 1 ? 0 : sorted_waits(rises).back();
  const bool from_the_start = climb.start <= kWarmUpSteps + longest_wait;
  climb.per_step = pace_of(levels, climb, steps, from_the_start);
  // What it gained during warm-up proves nothing, but is part of the same climb.
  const int64_t first_change = series.points()[1].step;
  const bool began_in_warm_up = series.at(kWarmUpSteps) > series.at(0) && first_change + longest_wait <= climb.start;
  if (from_the_start && began_in_warm_up) climb.start = first_change;
  climb.gain = levels.back().value - std::min(levels.front().value, series.at(climb.start - 1));
  climb.goes_on = steps - 1 - climb.last_rise <= std::max(kWaitsUntilOverdue * longest_wait, allowed_pause);
  climb.is_clear =
      stands_out_from_dips(series, steps) && has_lasted(climb, steps) && !is_dying_away(series, climb, steps);
  climb.keeps_its_pace = gain_in_quarter(series, 4, steps) >= kShareOfSamePace * gain_in_quarter(series, 3, steps);
  return climb;
}

std::optional<int64_t> find_release(const Series& series, int64_t steps) {
  const int64_t top_step = series.top_step(kWarmUpSteps, steps);
  const int64_t top = series.at(top_step);
  const std::span<const Point> from_top = series.points_in(top_step, steps);
  const auto fall = std::ranges::find_if(from_top, [top](const Point& point) { return point.value <= top / 2; });
  // What is dropped in the first half was part of setting up.
  if (fall == from_top.end() || fall->step <= middle_of(steps)) return std::nullopt;
  // One that starts again was cleared for a new epoch.
  const std::span<const Point> after = series.points_in(fall->step, steps);
  if (std::ssize(after) >= kFewestRises && std::ranges::is_sorted(after, {}, &Point::value)) return std::nullopt;
  return fall->step;
}

}  // namespace mlog
