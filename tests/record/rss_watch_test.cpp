#include "record/rss_watch.h"

#include <gtest/gtest.h>

#include <vector>

#include "memlog.pb.h"

namespace mlog {
namespace {

// The gains that it tells of, in MiB, when it looks at these levels once a second. The agent last saw 100 MiB.
std::vector<Bytes> told_gains(const std::vector<Bytes>& levels) {
  RssWatch watch;
  RssWatch::Clock::time_point now;
  watch.on_agents_sample(100 * kMiB, now);
  std::vector<Bytes> gains;
  for (const Bytes level : levels) {
    now += std::chrono::seconds(1);
    if (const auto fact = watch.look({level * kMiB, level * kMiB}, now))
      gains.push_back(fact->message->rss_rise().gain() / kMiB);
  }
  return gains;
}

TEST(RssWatch, TellsOfALargeRiseAsItGoesOn) {
  EXPECT_EQ(told_gains({110, 150}), std::vector<Bytes>{});
  EXPECT_EQ(told_gains({150, 200, 200, 300}), (std::vector<Bytes>{100, 200}));
}

TEST(RssWatch, TellsOnceThatItHasEndedAndCountsAnewFromThere) {
  EXPECT_EQ(told_gains({200, 200, 200, 200, 200, 280}), (std::vector<Bytes>{100, 0, 80}));
}

TEST(RssWatch, TellsAtOnceThatTheMemoryWasFreed) { EXPECT_EQ(told_gains({400, 110}), (std::vector<Bytes>{300, 0})); }

TEST(RssWatch, TakesAProcessThatHasGoneForNoEndOfItsRise) {
  EXPECT_EQ(told_gains({200, 0, 0, 0}), std::vector<Bytes>{100});
}

TEST(RssWatch, LeavesAProcessAloneWhileItsAgentReports) {
  RssWatch watch;
  const RssWatch::Clock::time_point now;
  watch.on_agents_sample(kMiB, now);
  EXPECT_FALSE(watch.is_due(now + std::chrono::milliseconds(50)));
  EXPECT_TRUE(watch.is_due(now + std::chrono::seconds(1)));
}

}  // namespace
}  // namespace mlog
