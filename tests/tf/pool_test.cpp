#include <gtest/gtest.h>

#include "tf/bfc.h"

namespace mlog {
namespace {

TEST(BfcPool, GivesAWholeChunkUnlessItIsTwiceTheRequest) {
  BfcPool pool({.grows = true});
  ASSERT_TRUE(pool.allocate(1'200'000));
  EXPECT_EQ(pool.in_use(), 2 * kMiB);
  ASSERT_TRUE(pool.allocate(1'200'000));
  EXPECT_EQ(pool.in_use(), 2 * kMiB + 1'200'128);
}

TEST(BfcPool, JoinsFreeNeighbours) {
  BfcPool pool({.limit = 4 * kMiB});
  const auto first = pool.allocate(kMiB).value();
  const auto second = pool.allocate(kMiB).value();
  pool.release(first);
  EXPECT_FALSE(pool.allocate(3 * kMiB));
  pool.release(second);
  EXPECT_TRUE(pool.allocate(4 * kMiB));
}

TEST(BfcPool, CannotUseTwoRegionsForOneRequest) {
  for (const bool grows : {true, false}) {
    BfcPool pool({.limit = 6 * kMiB, .grows = grows});
    pool.release(pool.allocate(kMiB).value());
    EXPECT_EQ(pool.allocate(5 * kMiB).has_value(), !grows);
  }
}

TEST(BfcPool, TakesTheSmallestChunkThatFits) {
  BfcPool pool({.limit = 16 * kMiB});
  const auto large = pool.allocate(4 * kMiB).value();
  ASSERT_TRUE(pool.allocate(1));
  const auto small = pool.allocate(kMiB).value();
  ASSERT_TRUE(pool.allocate(1));
  pool.release(large);
  pool.release(small);
  EXPECT_EQ(pool.allocate(kMiB), small);
}

TEST(Bfc, OneRegionThatIsNoPowerOfTwoIsTheWholePool) {
  EXPECT_TRUE(is_whole_pool({1, 15'000 * kMiB}));
  EXPECT_FALSE(is_whole_pool({1, 2 * kMiB}));
  EXPECT_FALSE(is_whole_pool({2, 15'000 * kMiB}));
  EXPECT_FALSE(is_whole_pool({}));
}

}  // namespace
}  // namespace mlog
