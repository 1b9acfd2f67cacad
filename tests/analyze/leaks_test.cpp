#include "analyze/leaks.h"

#include <gtest/gtest.h>

#include <cmath>
#include <deque>
#include <functional>
#include <random>

#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

// The site has a buffer for each byte, up to `most_buffers`.
std::optional<Growth> growth_of(int64_t steps, const std::function<Bytes(int64_t)>& level_at,
                                int64_t most_buffers = INT64_MAX) {
  std::vector<Level> levels;
  for (int64_t step = 0; step < steps; ++step) {
    if (const Bytes bytes = level_at(step); levels.empty() || bytes != levels.back().bytes)
      levels.push_back({step, bytes, bytes, std::min(bytes, most_buffers)});
  }
  return find_growth(levels, steps);
}

Bytes rate_of(int64_t steps, const std::function<Bytes(int64_t)>& level_at) {
  return growth_of(steps, level_at).value_or(Growth{}).bytes_per_step;
}

TEST(Trend, FindsEachKindOfGrowth) {
  EXPECT_EQ(rate_of(8, [](int64_t step) { return 4 * step; }), 4);
  EXPECT_EQ(rate_of(50, [](int64_t step) { return 1'000'000'000 + step; }), 1);
  EXPECT_EQ(rate_of(49, [](int64_t step) { return step / 5 * 500; }), 100);
  EXPECT_EQ(rate_of(30, [](int64_t step) { return step / 10 * 500; }), 50);
  EXPECT_EQ(rate_of(50, [](int64_t step) { return std::max<int64_t>(0, step - 35) * 10; }), 10);
  EXPECT_EQ(rate_of(1000, [](int64_t step) { return std::max<int64_t>(0, step - 985) * 10; }), 10);
  EXPECT_EQ(rate_of(20, [](int64_t step) { return step == 1 ? 1'000'000 : step * 10; }), 10);
  EXPECT_EQ(rate_of(160, [](int64_t step) { return step % 20 * 1000 + step / 20 * 20; }), 1);
}

TEST(Trend, FindsAPileThatIsReleasedBeforeTheEnd) {
  const std::optional<Growth> growth = growth_of(50, [](int64_t step) { return step < 40 ? step * 10 : 0; });
  ASSERT_TRUE(growth && growth->released);
  EXPECT_EQ(growth->top_step, 39);
}

TEST(Trend, IsNotFooledByWhatLevelsOff) {
  for (const int64_t capacity : {1, 8, 20, 40})
    EXPECT_FALSE(growth_of(50, [&](int64_t step) { return std::min(step, capacity); })) << capacity;
  for (int64_t steps = 30; steps < 80; ++steps)
    EXPECT_FALSE(growth_of(steps, [](int64_t step) { return step % 20; })) << steps;
  EXPECT_FALSE(growth_of(
      900, [](int64_t step) { return std::llround(240 * (1 - std::exp(static_cast<double>(-step) / 240))); }));
  EXPECT_FALSE(growth_of(50, [](int64_t step) { return step < 47 ? 10 : 900; }));
  EXPECT_FALSE(growth_of(50, [](int64_t step) { return step < 45 ? std::min<int64_t>(step, 10) : 0; }));
}

// A cache of buffers of random size wanders like a random walk, which is the hardest thing to tell from a leak.
TEST(Trend, SeparatesLeaksFromNoisyCaches) {
  int false_alarms = 0;
  int missed = 0;
  constexpr int kTrials = 2000;
  for (unsigned seed = 0; seed < kTrials; ++seed) {
    std::mt19937 random(seed);
    std::deque<Bytes> cache(1 + seed % 12);
    Bytes held = 0;
    const auto noisy_cache = [&](int64_t /*step*/) {
      cache.push_back(100 + static_cast<Bytes>(random() % 900));
      held += cache.back() - cache.front();
      cache.pop_front();
      return held;
    };
    if (growth_of(50, noisy_cache, std::ssize(cache))) ++false_alarms;
    if (!growth_of(50, [&](int64_t step) { return noisy_cache(step) + 550 * step; })) ++missed;
  }
  EXPECT_EQ(false_alarms, 0);
  EXPECT_LE(missed, kTrials / 100);
}

// Each step allocates a buffer, and the last `kept` of them stay.
LogBuilder keeping(int64_t steps, int64_t kept, const std::function<std::string(int64_t)>& kernel) {
  LogBuilder log;
  for (int64_t step = 1; step <= steps; ++step) {
    log.step(step).allocate(kernel(step), step, 100);
    if (step > kept) log.free(step - kept);
  }
  return log;
}

std::string one_name(int64_t /*step*/) { return "op"; }

TEST(Leaks, FewerThanEightStepsAreUndecided) {
  const auto run = keeping(7, 99, one_name).replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.sites.at(0).verdict, Verdict::kUndecided);
  EXPECT_EQ(leaks.candidate_bytes, 700);
  EXPECT_EQ(leaks.leaked_bytes, std::nullopt);
}

TEST(Leaks, NumberedNamesMakeOneRow) {
  const auto run = keeping(20, 99, [](int64_t step) { return "scope_" + std::to_string(step) + "/v"; }).replay();
  const Leaks leaks = all_leaks(run);
  ASSERT_EQ(leaks.sites.size(), 1);
  EXPECT_EQ((*run.names)[leaks.sites[0].kernel()], "scope_1/v");
  EXPECT_EQ(leaks.sites[0].kernels.size(), 20);
  EXPECT_EQ(leaks.leaked_bytes, 2000);
}

TEST(Leaks, GrowingPaddingIsNoLeak) {
  std::string text;
  for (int64_t step = 1; step <= 20; ++step) {
    std::string records = LogBuilder().step(step).allocate("cached", step, 1000).free(step - 1).text();
    text +=
        records.insert(records.find("allocator_name"), "allocated_bytes: " + std::to_string(1000 + 10 * step) + " ");
  }
  const auto run = replay_bytes(text);
  EXPECT_EQ(peak_bytes(run), 1190 + 1200);
  EXPECT_EQ(all_leaks(run).leaked_bytes, 0);
}

TEST(Leaks, SmallBuffersPileUpBesideALargeOneThatVaries) {
  LogBuilder log;
  for (int64_t step = 1; step <= 12; ++step) {
    log.step(step)
        .allocate("k", 2 * step, 400)
        .allocate("k", 2 * step + 1, 1000 * (1 + step * 37 % 101))
        .free(2 * step - 1);
  }
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).sites.at(0).bytes_per_step, 400);
}

TEST(Leaks, AReplacedBufferIsTheOneCandidate) {
  LogBuilder log;
  for (int64_t step = 1; step <= 20; ++step) log.step(step).allocate("history", step, 100 * step).free(step - 1);
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, 2000);
}

TEST(Leaks, APileAfterTheLastStepIsUndecided) {
  LogBuilder log;
  for (int64_t id = 1; id <= 30; ++id) log.step(-1000 - id).allocate("train", id, 8).free(id);
  for (int64_t id = 31; id <= 45; ++id) log.step(-1000 - id).allocate("predict", id, 8);
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, std::nullopt);
}

TEST(Leaks, UnnamedBuffersOfManySizesMakeOneRowWithoutTheWeights) {
  LogBuilder log;
  log.bfc("AllocateRaw gpu  512 0x1000");
  for (int step = 1; step <= 30; ++step)
    log.line("step").bfc("AllocateRaw gpu  " + std::to_string(256 * step) + " 0x" + std::to_string(step) + "00000");
  const auto run = log.replay({{.step_marker = Pattern("^step")}});
  const Leaks leaks = all_leaks(run);
  ASSERT_EQ(leaks.sites.size(), 2);
  EXPECT_EQ(leaks.sites[0].verdict, Verdict::kGrowing);
  EXPECT_EQ(leaks.sites[0].buffers.size(), 30);
}

TEST(Leaks, AThinnedHistoryKeepsItsVerdict) {
  for (const auto& [kept, leaked] : {std::pair(9000, 600'000), std::pair(2000, 0)}) {
    const auto run = keeping(6000, kept, one_name).replay();
    const Leaks leaks = all_leaks(run);
    EXPECT_EQ(leaks.leaked_bytes, leaked);
    EXPECT_EQ(leaks.sites.at(0).bytes_per_step, leaked > 0 ? 100 : 0);
  }
}

TEST(Leaks, InferredBuffersProveALeakOnlyIfTheirFreesAreLogged) {
  LogBuilder log;
  for (int64_t step = 1; step <= 20; ++step) log.step(step).output("xla", step, 100, static_cast<uint64_t>(step) * 100);
  const auto unproven = log.replay();
  EXPECT_EQ(all_leaks(unproven).leaked_bytes, std::nullopt);
  for (int64_t id = 1; id <= 20; ++id) log.free(id);
  const auto proven = log.replay();
  EXPECT_EQ(all_leaks(proven).leaked_bytes, 1900);
}

}  // namespace
}  // namespace mlog
