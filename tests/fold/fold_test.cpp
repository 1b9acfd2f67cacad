// The parts of folding: columns, plans and damage.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "fold/fold_log.h"
#include "fold/plan.h"
#include "record/bounded_file.h"
#include "replay/fold/fold_format.h"
#include "support/exercise.h"
#include "support/long_jobs.h"

namespace mlog {
namespace {

using testing::ElementsAre;
using testing::Optional;

TEST(FoldColumn, ThatCountsUpEvenlyTakesAFewNumbers) {
  std::vector<int64_t> values(100'000);
  std::iota(values.begin(), values.end(), 7);
  const std::vector<int64_t> packed = pack_column(values, 1);
  EXPECT_THAT(packed, ElementsAre(7, 1, 1, 99'997));
  EXPECT_THAT(unpack_column(packed, 1, values.size()), Optional(values));
}

TEST(FoldColumn, KeepsAnyValuesAtAnyLag) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max();
  const std::vector<int64_t> values{kMost, -kMost - 1, 0, 0, 0, 5, 5, kMost, kMost, -1, 3};
  for (const size_t lag : {0U, 1U, 2U, 20U})
    EXPECT_THAT(unpack_column(pack_column(values, lag), lag, values.size()), Optional(values)) << lag;
}

TEST(FoldColumn, ThatClaimsTooManyValuesIsRefused) {
  EXPECT_EQ(unpack_column(std::vector<int64_t>{1, 1, int64_t{1} << 60}, 1, 1000), std::nullopt);
  EXPECT_EQ(unpack_column(std::vector<int64_t>{1, 1, -1}, 1, 1000), std::nullopt);
}

// A run of 10,000 bytes, of which a fold takes 100, or 1,000 with the ids of its piles.
OffsetRanges folds_for(std::vector<Wish> wishes, Bytes room, Worth least = Worth::kMoreSteps) {
  RunOutline run;
  run.range = {1, 10'001};
  run.wishes = std::move(wishes);
  run.wishes.push_back({Worth::kAlways, {10'000, 10'001}});
  run.size_of_a_fold = 1000;
  run.least_size_of_a_fold = 100;
  return plan_folds({{{run}}, 10'000}, room, least).processes.at(0);
}

TEST(FoldPlan, FoldsWhatIsBetweenTheWishes) {
  EXPECT_THAT(folds_for({{Worth::kFirstStep, {1, 500}}, {Worth::kPeak, {4000, 4500}}}, 2000),
              ElementsAre(OffsetRange{500, 4000}, OffsetRange{4500, 10'000}));
}

TEST(FoldPlan, KeepsThePeakBeforeTheFirstStep) {
  const std::vector<Wish> wishes{{Worth::kFirstStep, {1, 500}}, {Worth::kPeak, {4000, 4500}}};
  const OffsetRanges around_peak{{1, 4000}, {4500, 10'000}};
  EXPECT_EQ(folds_for(wishes, 700), around_peak);
  EXPECT_EQ(folds_for(wishes, 2000, Worth::kPeak), around_peak);
}

TEST(FoldPlan, GivesUpAPilesIdsForThePeakButNotForAnExtraStep) {
  EXPECT_EQ(folds_for({{Worth::kPeak, {4000, 4100}}}, 900).size(), 2U);
  EXPECT_EQ(folds_for({{Worth::kMoreSteps, {4000, 4100}}}, 900).size(), 1U);
}

TEST(FoldPlan, KeepsAGapThatIsSmallerThanAFold) {
  EXPECT_THAT(folds_for({{Worth::kFirstStep, {50, 500}}}, 2000), ElementsAre(OffsetRange{500, 10'000}));
}

TEST(DamagedFold, IsNeverTakenForASoundOne) {
  const std::string sound = fold_log(*log_in_memory(make_up_long_job(3).stream), {32 * kKiB}).bytes;
  const auto is_damaged = [](const std::string& stream) {
    return std::ranges::count(Session::open(log_in_memory(stream), {})->warnings(), Anomaly::kDamagedRecords,
                              &Warning::anomaly) > 0;
  };
  EXPECT_FALSE(is_damaged(sound));
  std::string unknown_end = sound;
  unknown_end.at(sound.find("\n\003end") + 2) = 'x';
  EXPECT_TRUE(is_damaged(unknown_end));
}

TEST(DiskReserve, IsHalfOfASmallDiskAndOneGibibyteOfALargeOne) {
  EXPECT_EQ(disk_reserve_for(100 * kMiB), 50 * kMiB);
  EXPECT_EQ(disk_reserve_for(500'000 * kMiB), 1024 * kMiB);
}

}  // namespace
}  // namespace mlog
