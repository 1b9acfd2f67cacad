#include "replay/events/books.h"

#include <gtest/gtest.h>

#include <set>

#include "replay/events/buffer_store.h"
#include "replay/events/site_tracker.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

TEST(PeakTracker, KeepsTheFirstMomentOfTheHighestLevel) {
  PeakTracker level;
  level.change(100, 0, {.time = 1}, {});
  level.change(-100, 0, {.time = 2}, {});
  level.change(100, 0, {.time = 3}, {});
  EXPECT_EQ(level.peak().bytes, 100);
  EXPECT_EQ(level.peak().time, 1);
}

TEST(PeakTracker, CountsWhatIsCarriedIntoItsWindowAndNothingOutside) {
  PeakTracker level;
  const TimeWindow window{3, 4};
  level.change(900, 0, {.time = 1}, window);
  level.change(-600, 0, {.time = 2}, window);
  level.open_window({.time = 2});
  level.change(-100, 0, {.time = 3}, window);
  level.change(5000, 0, {.time = 5}, window);
  EXPECT_EQ(level.peak().bytes, 300);
  EXPECT_TRUE(level.peak().carried_in);
  EXPECT_EQ(level.live(), 5200);
}

TEST(IdCounter, TellsCountingFromRoundJumps) {
  IdCounter ids;
  for (const int64_t id : {1, 2, 3, 100, 101, 201, 250, -5}) ids.count_allocated(id);
  EXPECT_EQ(ids.census().seen, 7);
  EXPECT_EQ(ids.census().consecutive, 4);
  EXPECT_EQ(ids.census().round_jumps, 2);
  EXPECT_EQ(ids.census().lowest, 1);
  EXPECT_EQ(ids.census().highest, 250);
}

TEST(SpanLog, GivesALateAllocationToTheCallThatMadeIt) {
  SpanLog log;
  log.begin(1, 0, 0, 0);
  log.add_allocated(1, 10);
  log.begin(2, 10, 10, 7);
  log.add_allocated(1, 30);
  log.add_allocated(2, 5);
  EXPECT_EQ(log.span_that_drew(7), 1);
  EXPECT_EQ(log.span_that_drew(8), 2);
  const SpanHistory history = log.history();
  EXPECT_EQ(history.segments.at(1).allocated, 5);
  EXPECT_EQ(history.overruns.at(1).allocated, 30);
}

TEST(BufferStore, KeepsOnlyTheFreedBuffersThatAReportMayWant) {
  BufferStore store;
  store.keep_freed({.id = 1, .owner = 1, .freed_span = 2});
  store.keep_freed({.id = 2, .owner = 1, .freed_span = 5});
  store.keep_freed({.id = 3, .owner = 5, .freed_span = 6});
  store.keep_freed({.id = 4, .owner = 1, .freed_span = 1});
  store.prune(std::vector<SpanIndex>{5}, [](const Buffer& buffer) { return buffer.id == 4; });
  std::vector<int64_t> kept;
  for (const Buffer& buffer : std::move(store).take_all()) kept.push_back(buffer.id);
  std::ranges::sort(kept);
  EXPECT_EQ(kept, (std::vector<int64_t>{2, 4}));
}

TEST(LevelHistory, JoinedPairsKeepTheLowerLevel) {
  History history;
  const std::vector<Bytes> levels{5, 5, 5, 9, 9, 9, 2, 7, 8, 1};
  for (uint32_t place = 0; place < levels.size(); ++place) record_level(history, {place, 0, levels[place]});
  join_pairs(history);
  std::vector<std::pair<uint32_t, Bytes>> joined;
  for (const LevelPoint& point : history.points) joined.emplace_back(point.place, point.requested);
  EXPECT_EQ(joined, (decltype(joined){{0, 5}, {2, 9}, {3, 2}, {4, 1}}));
}

TEST(SizeBand, HoldsSizesWithinOnePercent) {
  EXPECT_NE(size_band_of(254), size_band_of(255));
  EXPECT_EQ(size_band_of(kMiB), size_band_of(kMiB + kMiB / 200));
  EXPECT_NE(size_band_of(kMiB), size_band_of(kMiB + kMiB / 100));
  EXPECT_NE(size_band_of(kMiB), size_band_of(2 * kMiB));
}

TEST(SiteTracker, EachPartOfTheKeyMakesASiteOfItsOwn) {
  const std::vector<SiteKey> keys{
      {}, {.allocator = {1}}, {.kind = SiteKind::kUnnamed}, {.kernel = {1}}, {.place = {1}}};
  SiteTracker sites;
  std::set<SiteIndex> indices;
  for (int round = 0; round < 2; ++round) {
    for (const SiteKey& key : keys) indices.insert(sites.site_of(key));
  }
  EXPECT_EQ(indices.size(), keys.size());
}

TEST(SiteTracker, AKernelThatIsCalledUnnamedIsStillAKernel) {
  LogBuilder log;
  log.on("gpu").bfc("AllocateRaw gpu  512 0x1000").allocate("(unnamed 512 B)", 1, 512, 0x1000);
  const auto run = log.bfc("AllocateRaw gpu  512 0x2000").replay();
  const auto& [buffers, sites, sizes] = run.lifetimes;
  ASSERT_EQ(buffers.size(), 2);
  EXPECT_EQ(sites.at(buffers[0].site).key.kind, SiteKind::kKernel);
  EXPECT_EQ(sites.at(buffers[1].site).key.kind, SiteKind::kUnnamed);
}

}  // namespace
}  // namespace mlog
