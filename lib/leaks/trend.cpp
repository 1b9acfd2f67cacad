#include "leaks/trend.h"

#include <algorithm>
#include <cmath>
#include <vector>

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

// A lone rise that comes long before all the others is something else: it becomes the level that they start from.
std::span<const Point> without_early_one_off(std::span<const Point> levels) {
  if (std::ssize(levels) - 2 < kFewestRises) return levels;
  const int64_t wait = levels[2].step - levels[1].step;
  if (wait > levels.back().step - levels[2].step) return levels.subspan(1);
  return levels;
}

std::vector<int64_t> waits_between(std::span<const Point> rises) {
  std::vector<int64_t> waits;
  for (size_t i = 1; i < rises.size(); ++i) waits.push_back(rises[i].step - rises[i - 1].step);
  return waits;
}

std::optional<int64_t> period_of(std::span<const Point> levels) {
  // Of a long climb only the later half counts, as a cache may have filled beside it.
  if (std::ssize(levels) - 1 >= kRisesOfLongClimb) levels = levels.last(levels.size() / 2 + 1);
  const std::span<const Point> rises = levels.subspan(1);
  std::vector<int64_t> waits = waits_between(rises);
  if (waits.empty()) return std::nullopt;
  std::ranges::sort(waits);
  const int64_t usual = waits[waits.size() / 2];
  if (waits.size() == 1) {
    // Two rises are regular if they are equal, and the first took as long as the second: a leak at each epoch's end.
    const bool equal = rises[1].value - rises[0].value == rises[0].value - levels[0].value;
    if (!equal || std::abs(rises[0].step - usual) > 1) return std::nullopt;
  }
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
  constexpr int64_t kLongEnough = 8;
  return steps - climb.start >= std::min(last_moments_of(steps), kLongEnough);
}

// A cache of whatever values occur fills ever more slowly, and never quite stops. A leak beside a cache that has
// filled slows once, and then stays steady.
bool is_dying_away(const Series& series, const Climb& climb, int64_t steps) {
  constexpr double kShareOfFading = 1.0 / 3;
  constexpr double kShareOfSteady = 0.75;
  const double first_half = gain_in_quarter(series, 1, steps) + gain_in_quarter(series, 2, steps);
  const double third = gain_in_quarter(series, 3, steps);
  const double fourth = gain_in_quarter(series, 4, steps);
  const bool ends_steadily = climb.late_rises >= kFewestRises && fourth >= kShareOfSteady * third;
  return climb.rises >= kRisesOfLongClimb && third + fourth < kShareOfFading * first_half && !ends_steadily;
}

}  // namespace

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
  const std::vector<Point> all_levels = lasting_levels(series, steps);
  const std::span<const Point> levels = without_early_one_off(all_levels);
  const std::span<const Point> rises = levels.subspan(1);
  if (rises.empty() || rises.back().step <= middle) return std::nullopt;

  Climb climb{.start = rises.front().step,
              .last_rise = rises.back().step,
              .rises = std::ssize(rises),
              .late_rises = std::ranges::count_if(rises, [&](const Point& rise) { return rise.step > middle; }),
              .period = period_of(levels)};
  int64_t longest_wait = 0;
  for (const int64_t wait : waits_between(rises)) longest_wait = std::max(longest_wait, wait);
  const bool from_the_start = levels.size() == all_levels.size() && climb.start <= kWarmUpSteps + longest_wait;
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
  if (fall == from_top.end() || fall->step <= middle_of(steps)) return std::nullopt;
  // One that starts again was cleared for a new epoch.
  const std::span<const Point> after = series.points_in(fall->step, steps);
  if (std::ssize(after) >= kFewestRises && std::ranges::is_sorted(after, {}, &Point::value)) return std::nullopt;
  return fall->step;
}

void LevelChanges::add(int64_t step, const LevelPoint& from, const LevelPoint& to) {
  requested_.push_back({step, to.requested - from.requested});
  held_.push_back({step, to.held - from.held});
  buffers_.push_back({step, to.buffers - from.buffers});
}

Levels LevelChanges::sum() {
  return {Series::of_changes(std::move(requested_)), Series::of_changes(std::move(held_)),
          Series::of_changes(std::move(buffers_)), thinned_};
}

int64_t RunClock::size() const {
  if (counts_steps()) return std::ssize(steps_.list);
  return std::ssize(steps_.stretch_starts) - 1;
}

Time RunClock::start_of(int64_t step) const {
  const auto index = static_cast<size_t>(step);
  if (counts_steps()) return steps_.spans[steps_.list[index].span].first;
  return steps_.stretch_starts[index];
}

std::optional<int64_t> RunClock::number_of(int64_t step) const {
  if (!counts_steps()) return std::nullopt;
  return steps_.list[static_cast<size_t>(step)].number;
}

void RunClock::add_changes(const Histories& histories, LevelChanges& changes) const {
  const History& history = history_in(histories);
  if (history.thinned) changes.note_thinned();
  LevelPoint before;
  for (const LevelPoint& point : history.points) {
    int64_t step = point.place;
    if (counts_steps()) step = first_step_from(point.place);
    if (step >= size()) break;
    changes.add(step, before, point);
    before = point;
  }
}

Levels RunClock::levels_of(const Histories& histories) const {
  LevelChanges changes;
  add_changes(histories, changes);
  return changes.sum();
}

int64_t RunClock::arrival_of(const Buffer& buffer) const {
  if (counts_steps()) return first_step_from(buffer.owner + 1);
  return std::ranges::upper_bound(steps_.stretch_starts, buffer.born) - steps_.stretch_starts.begin();
}

Series RunClock::arrivals_of(std::span<const Buffer* const> buffers) const {
  std::vector<Series::Point> changes;
  changes.reserve(buffers.size());
  for (const Buffer* buffer : buffers) changes.push_back({arrival_of(*buffer), buffer->requested});
  return Series::of_changes(std::move(changes));
}

int64_t RunClock::stuck_before(const Histories& histories) const {
  // Lives vary, so a cache's oldest buffer may be somewhat older than any that it has evicted.
  constexpr double kLivesOutlived = 1.5;
  const auto age = static_cast<int64_t>(std::ceil(kLivesOutlived * history_in(histories).longest_life));
  if (counts_steps()) {
    const int64_t span = int64_t{steps_.list.back().span} - age;
    if (span < 0) return 0;
    return first_step_from(static_cast<SpanIndex>(span) + 1);
  }
  return std::ranges::upper_bound(steps_.stretch_starts, start_of(size() - 1) - age) - steps_.stretch_starts.begin();
}

const History& RunClock::history_in(const Histories& histories) const {
  if (counts_steps()) return histories.by_step;
  return histories.by_stretch;
}

int64_t RunClock::first_step_from(SpanIndex span) const {
  return std::ranges::lower_bound(steps_.list, span, {}, &Step::span) - steps_.list.begin();
}

}  // namespace mlog
