#include "leaks/trend.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

namespace mlog {
namespace {

using Curve = std::function<int64_t(int64_t)>;

Series series_of(int64_t steps, const Curve& value_at) {
  std::vector<Series::Point> changes{{0, value_at(0)}};
  for (int64_t step = 1; step < steps; ++step) changes.push_back({step, value_at(step) - value_at(step - 1)});
  return Series::of_changes(std::move(changes));
}

bool has_climb(int64_t steps, const Curve& value_at) {
  return find_climb(series_of(steps, value_at), steps).has_value();
}

Climb climb_of(int64_t steps, const Curve& value_at, int64_t allowed_pause = 0) {
  return find_climb(series_of(steps, value_at), steps, allowed_pause).value();
}

TEST(Series, SumsItsChangesAndAnswersForAnyRange) {
  const Series series = Series::of_changes({{6, 8}, {2, 5}, {4, -3}, {3, 1}, {3, -1}});
  EXPECT_EQ(series.points().size(), 4);
  EXPECT_EQ(series.at(3), 5);
  EXPECT_EQ(series.lowest(3, 9), 2);
  EXPECT_EQ(series.highest(0, 6), 5);
  EXPECT_EQ(series.deepest_dip(0, 9), 3);
  EXPECT_EQ(series.top_step(3, 6), 3);
}

TEST(Trend, ASteadyClimbHasItsStartItsPaceAndItsRhythm) {
  const Climb climb = climb_of(8, [](int64_t step) { return 1'000'000'000 + 4 * step; });
  EXPECT_EQ(climb.start, 1);
  EXPECT_EQ(climb.gain, 28);
  EXPECT_EQ(climb.per_step, 4);
  EXPECT_EQ(climb.period, 1);
  EXPECT_TRUE(climb.goes_on && climb.is_clear && climb.keeps_its_pace);
}

TEST(Trend, ThePaceIsTakenOverWholePeriods) {
  for (int64_t steps = 21; steps < 30; ++steps) {
    const Climb climb = climb_of(steps, [](int64_t step) { return step / 4 * 2000; });
    EXPECT_EQ(climb.per_step, 500) << steps;
    EXPECT_EQ(climb.period, 4) << steps;
  }
}

TEST(Trend, AnUnevenClimbHasNoPeriodAndIsAveragedOverTheRun) {
  const Climb climb = climb_of(43, [](int64_t step) { return (step / 7 + step / 11) * 40; });
  EXPECT_EQ(climb.period, std::nullopt);
  EXPECT_EQ(climb.per_step, 9);
}

TEST(Trend, TwoRisesAreRegularOnlyIfTheFirstTookAsLongAsTheSecond) {
  EXPECT_EQ(climb_of(30, [](int64_t step) { return step / 10 * 500; }).period, 10);
  EXPECT_EQ(climb_of(30, [](int64_t step) { return (step + 5) / 15 * 500; }).period, std::nullopt);
}

TEST(Trend, ThePeriodOfALongClimbIsThatOfItsLaterHalf) {
  EXPECT_EQ(climb_of(100, [](int64_t step) { return step / 4 + std::min<int64_t>(step, 15); }).period, 4);
}

TEST(Trend, ThePaceLeavesOutTheTimeBeforeALateClimbAndASpikeInWarmUp) {
  const Climb late = climb_of(100, [](int64_t step) { return std::max<int64_t>(0, step - 79) * 10; });
  EXPECT_EQ(late.start, 80);
  EXPECT_EQ(late.per_step, 10);
  EXPECT_EQ(climb_of(20, [](int64_t step) { return step == 1 ? 1'000'000 : step * 10; }).per_step, 10);
}

TEST(Trend, WhatIsOverByTheMiddleOfTheRunIsWarmUp) {
  EXPECT_FALSE(has_climb(50, [](int64_t step) { return std::min<int64_t>(step, 25); }));
  EXPECT_TRUE(has_climb(50, [](int64_t step) { return std::min<int64_t>(step, 26); }));
}

TEST(Trend, ASawtoothHasOneRiseAtMost) {
  for (int64_t steps = 41; steps < 80; ++steps) {
    const Series sawtooth = series_of(steps, [](int64_t step) { return step % 20; });
    EXPECT_LE(find_climb(sawtooth, steps).value_or(Climb{}).rises, 1) << steps;
  }
}

TEST(Trend, AClimbGoesOnForTwiceItsLongestWaitOrForTheAllowedPause) {
  const auto stops_at_40 = [](int64_t step) { return std::min<int64_t>(step, 40) / 4; };
  EXPECT_TRUE(climb_of(49, stops_at_40).goes_on);
  EXPECT_FALSE(climb_of(50, stops_at_40).goes_on);
  EXPECT_TRUE(climb_of(50, stops_at_40, 9).goes_on);
}

TEST(Trend, AClimbIsClearOnlyIfItGainsFourTimesItsDeepestDip) {
  const auto with_dip = [](int64_t dip) {
    return [dip](int64_t step) { return 100 + step - (step == 10 ? dip + 1 : 0); };
  };
  EXPECT_TRUE(climb_of(41, with_dip(5)).is_clear);
  EXPECT_FALSE(climb_of(41, with_dip(6)).is_clear);
}

TEST(Trend, ABurstAtTheEndIsNotClear) {
  EXPECT_FALSE(climb_of(1000, [](int64_t step) { return std::max<int64_t>(0, step - 992); }).is_clear);
  EXPECT_TRUE(climb_of(1000, [](int64_t step) { return std::max<int64_t>(0, step - 991); }).is_clear);
}

TEST(Trend, AClimbThatDiesAwayIsNotClearButALeakBesideAFilledCacheIs) {
  const auto fading = [](int64_t step) { return std::llround(240 * (1 - std::exp(static_cast<double>(-step) / 240))); };
  EXPECT_FALSE(climb_of(900, fading).is_clear);
  const Climb beside = climb_of(1000, [](int64_t step) { return step + 10 * std::min<int64_t>(step, 350); });
  EXPECT_TRUE(beside.is_clear);
  EXPECT_EQ(beside.per_step, 1);
}

TEST(Trend, AReleaseIsLateAndForGood) {
  const auto release = [](int64_t steps, const Curve& curve) { return find_release(series_of(steps, curve), steps); };
  EXPECT_EQ(release(50, [](int64_t step) { return step < 40 ? step : 0; }), 40);
  EXPECT_EQ(release(50, [](int64_t step) { return step < 20 ? step : 0; }), std::nullopt);
  EXPECT_EQ(release(50, [](int64_t step) { return step % 40; }), std::nullopt);
}

}  // namespace
}  // namespace mlog
