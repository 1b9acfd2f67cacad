#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "forecast/words.h"
#include "leaks/leak_forecast.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr BatchPair kBatches{8, 32};

TEST(Scaling, FollowsFromTwoSizes) {
  EXPECT_EQ(scaling_between(100, 100, kBatches).at(256), 100);
  EXPECT_EQ(scaling_between(80, 320, kBatches).at(256), 2560);
  EXPECT_EQ(scaling_between(64, 1024, kBatches).at(256), 65536);
  EXPECT_EQ(scaling_between(1080, 1320, kBatches).at(256), 3560);
  EXPECT_EQ(scaling_between(120, 100, kBatches).at(256), 100);
  EXPECT_EQ(scaling_between(70, 320, kBatches).at(256), 2560);
}

TEST(Scaling, LeavesSlackForTheLengthsOfExamples) {
  EXPECT_EQ(relation_of(100, 600, kBatches), SizeRelation::kBetween);
  EXPECT_EQ(relation_of(100, 601, kBatches), SizeRelation::kUnrelated);
  EXPECT_EQ(relation_of(150, 100, kBatches), SizeRelation::kBetween);
  EXPECT_EQ(relation_of(151, 100, kBatches), SizeRelation::kUnrelated);
}

std::vector<Bytes> sizes_at_64(const std::vector<Sized>& small, const std::vector<Sized>& large) {
  std::vector<Bytes> sizes;
  for (const SizeMatch& match : match_sizes(small, large, kBatches)) sizes.push_back(match.scaling.at(64));
  return sizes;
}

TEST(SizeMatch, TellsBuffersOfOneSizeApartByTheirOrder) {
  EXPECT_THAT(sizes_at_64({{"", 1, 100}, {"", 1, 400}}, {{"", 1, 400}, {"", 1, 400}}), ElementsAre(800, 400));
}

TEST(SizeMatch, SurvivesAnotherOrderAndAnExtraBuffer) {
  EXPECT_THAT(sizes_at_64({{"", 1, 7}, {"", 1, 30}, {"", 1, 100}}, {{"", 1, 400}, {"", 1, 30}}), ElementsAre(800, 30));
}

TEST(SizeMatch, APartlyFixedBufferFindsItsPartnerInAStepOfAnotherLength) {
  EXPECT_THAT(sizes_at_64({{"", 1, 7}, {"", 1, 1080}, {"", 1, 9}}, {{"", 1, 1320}}), ElementsAre(1640));
  EXPECT_THAT(sizes_at_64({{"", 1, 1080}}, {{"", 1, 50}, {"", 1, 1320}, {"", 1, 99000}}),
              ElementsAre(100, 1640, 198000));
}

TEST(SizeMatch, ComparesWithAFullBatch) {
  EXPECT_THAT(sizes_at_64({{"k", 1, 25}, {"k", 2, 100}, {"k", 3, 50}}, {{"k", 1, 400}}), ElementsAre(800));
}

TEST(SizeMatch, ABufferWithoutAPartnerFollowsItsLikesOrElseErrsHigh) {
  EXPECT_THAT(sizes_at_64({{"a", 1, 400}, {"x", 1, 100}}, {{"a", 1, 400}, {"b", 1, 400}, {"c", 1, 999}}),
              ElementsAre(400, 400, 1998));
}

struct Model {
  Bytes weights = 10 * kMiB;
  Bytes per_example = 64 * kKiB;
  std::string_view kernel = "model/MatMul";
  Bytes leak = 0;
  int64_t steps = 10;
};

// At small batches it peaks in the update, and at large ones in the backward pass.
LogBuilder log_of(const Model& model, int64_t batch) {
  LogBuilder log;
  log.on("GPU_0_bfc").in_step(-6).allocate("Unknown", 1, model.weights);
  int64_t id = 1;
  for (int64_t step = 1; step <= model.steps; ++step, id += 3) {
    log.step(step)
        .allocate(model.kernel, id + 1, batch * model.per_example)
        .allocate("gradients/MatMul", id + 2, batch * model.per_example);
    log.free(id + 1).free(id + 2).allocate("adam/Square", id + 3, 6 * kMiB).free(id + 3);
    if (model.leak > 0) log.allocate("keep", ++id + 3, model.leak);
  }
  return log;
}

RunAtBatch run_at(const LogBuilder& log, int64_t batch) {
  return {Session::open(log_in_memory(log.text()), question_with_allocations()), batch};
}

ModelledRuns model_of(std::vector<RunAtBatch>& runs, const Model& small, const Model& large) {
  runs.push_back(run_at(log_of(small, 8), 8));
  runs.push_back(run_at(log_of(large, 32), 32));
  return model_runs(runs, std::nullopt);
}

TEST(BatchForecast, SeesThePeakMove) {
  std::vector<RunAtBatch> runs;
  const ModelledRuns modelled = model_of(runs, {}, {});
  ASSERT_EQ(peak_bytes(runs[0].session->run()), peak_bytes(runs[1].session->run()))
      << "a line through the peaks would be level";
  const PeakForecast peak = forecast_peak(modelled.model, 256, {});
  EXPECT_EQ(peak.requested, 42 * kMiB);
  EXPECT_NEAR(static_cast<double>(peak.per_example), 128 * kKiB, 1);
  EXPECT_EQ(peak.fixed + 256 * peak.per_example, peak.requested);
  EXPECT_LT(peak.low, peak.peak);
  EXPECT_GT(peak.high, peak.peak);
  EXPECT_LE(peak.high, 2 * peak.low);
}

TEST(BatchForecast, TheRangeOfABatchThatFitsEndsAtTheLimit) {
  const PeakForecast peak = within_limit({.requested = 70, .peak = 90, .low = 60, .high = 120}, 100);
  EXPECT_THAT((std::array{peak.low, peak.peak, peak.high}), ElementsAre(60, 90, 100));
}

TEST(BatchForecast, TheLargestBatchKeepsAMargin) {
  std::vector<RunAtBatch> runs;
  const ModelledRuns modelled = model_of(runs, {}, {});
  constexpr int64_t kJustFits = int64_t{1000 - 10} * 8;
  const int64_t whole_pool = largest_batch(modelled.model, {.limit = 1000 * kMiB});
  EXPECT_LT(whole_pool, kJustFits * 94 / 100);
  EXPECT_GT(whole_pool, kJustFits * 90 / 100);
  EXPECT_LE(largest_batch(modelled.model, {.grows = true, .limit = 1000 * kMiB}), whole_pool);
  EXPECT_EQ(largest_batch(modelled.model, {.limit = 15 * kMiB}), 0);
}

// In the unlucky steps, a small buffer is asked for while the large one is still live.
std::optional<Bytes> peak_with_unlucky_steps(int64_t unlucky, Bytes late_bytes) {
  std::vector<RunAtBatch> runs(2);
  for (const size_t i : {0U, 1U}) {
    const int64_t batch = i == 0 ? 8 : 32;
    LogBuilder log;
    for (int64_t step = 1; step <= 10; ++step) {
      log.step(step).allocate("large", 2 * step, batch * kMiB).output("large", 2 * step, batch * kMiB);
      const bool is_unlucky = step > 10 - unlucky;
      if (!is_unlucky) log.free(2 * step);
      log.allocate("small", 2 * step + 1, late_bytes).free(2 * step + 1);
      if (is_unlucky) log.free(2 * step);
    }
    runs[i] = run_at(log, batch);
  }
  return model_runs(runs, std::nullopt).model.peak_in_pool(32, {.limit = 32 * kMiB});
}

TEST(BatchForecast, ASmallRequestMayWaitForAnotherThreadInAFewSteps) {
  EXPECT_EQ(peak_with_unlucky_steps(3, 2 * kMiB), 32 * kMiB);
  EXPECT_FALSE(peak_with_unlucky_steps(4, 2 * kMiB));
  EXPECT_FALSE(peak_with_unlucky_steps(1, 3 * kMiB));
}

void expect_refusal(const Model& small, const Model& large, const std::string& reason) {
  std::vector<RunAtBatch> runs;
  EXPECT_THAT([&] { model_of(runs, small, large); }, ThrowsMessage<Error>(HasSubstr(reason)));
}

TEST(BatchForecast, RefusesWhatIsNotTheSameProgram) {
  expect_refusal({.per_example = kMiB}, {.per_example = kMiB, .kernel = "other/Conv2D"},
                 "kernels that the other lacks, such as other/Conv2D");
  expect_refusal({}, {.per_example = 128 * kKiB}, "neither stay the same nor follow the batch");
  expect_refusal({}, {.weights = 11 * kMiB}, "they keep 10.0 MiB and 11.0 MiB between steps");
  expect_refusal({}, {.per_example = 16 * kKiB}, "no buffer grows with the batch size");
  expect_refusal({.kernel = "IteratorGetNext"}, {.per_example = 256 * kKiB, .kernel = "IteratorGetNext"},
                 "the inputs grow faster than the batch size");
}

TEST(BatchForecast, RefusesOneRunTwiceThoughItsStepsDiffer) {
  LogBuilder log;
  log.on("GPU_0_bfc").step(1).allocate("MatMul", 1, kMiB).allocate("MatMul", 2, 64 * kMiB).free(1).free(2);
  log.step(2).allocate("MatMul", 3, 4 * kMiB).allocate("MatMul", 4, 60 * kMiB).free(3).free(4);
  std::vector<RunAtBatch> runs;
  for (const int64_t batch : {8, 32}) runs.push_back(run_at(log, batch));
  EXPECT_THAT([&] { model_runs(runs, std::nullopt); }, ThrowsMessage<Error>(HasSubstr("no buffer grows")));
}

std::optional<LeakForecast> leak_forecast_of(const Model& model, std::optional<Bytes> limit,
                                             std::string_view first_line = "") {
  LogBuilder log;
  log.line(first_line).line(log_of(model, 8).text());
  const mlog::Run run = log.replay();
  return forecast_leak(all_leaks(run), run, limit);
}

TEST(LeakForecast, IsTheStepThatALongerRunPassesTheLimitIn) {
  const int64_t foretold = leak_forecast_of({.leak = kMiB}, 100 * kMiB).value().fails_at_step.value();
  EXPECT_GT(peak_bytes(log_of({.leak = kMiB, .steps = foretold}, 8).replay()), 100 * kMiB);
  EXPECT_LE(peak_bytes(log_of({.leak = kMiB, .steps = foretold - 1}, 8).replay()), 100 * kMiB);
  EXPECT_EQ(leak_forecast_of({.leak = kMiB, .steps = 200}, 100 * kMiB).value().fails_at_step, foretold);
}

TEST(LeakForecast, TheLimitIsTheDevicesThoughTheHostLeaksMore) {
  LogBuilder log;
  for (int64_t step = 1; step <= 10; ++step) {
    log.step(step).on("gpu_host_bfc").allocate("stage", step, 4 * kMiB).on("GPU_0_bfc").allocate("keep", step, kMiB);
  }
  const mlog::Run run = log.replay();
  EXPECT_EQ(forecast_leak(all_leaks(run), run, 100 * kMiB).value().fails_at_step, 101);
}

TEST(AllocationLog, KnowsWhenTheSetUpHasFilledIt) {
  AllocationLog log;
  Steps steps;
  steps.list = {{1, std::nullopt, 1}, {2, std::nullopt, 2}, {3, std::nullopt, 3}};
  for (size_t i = 0; i < AllocationLog::kMostBuffers; ++i) log.on_allocate({.owner = 2, .allocator = {1}}, {});
  log.on_allocate({.requested = 1, .owner = 3, .allocator = {2}}, {});
  EXPECT_TRUE(log.ends_within(2, {1}, steps));
  EXPECT_FALSE(log.ends_within(1, {1}, steps));
  EXPECT_FALSE(log.ends_within(2, {2}, steps));
  EXPECT_EQ(log.buffers_on({2}).size(), 1);
}

TEST(LeakForecast, NeedsGrowthAndALimit) {
  EXPECT_FALSE(leak_forecast_of({}, 100 * kMiB));
  EXPECT_FALSE(leak_forecast_of({.leak = kMiB}, std::nullopt).value().fails_at_step);
}

TEST(LeakForecast, TakesTheLimitFromTheStartUpLine) {
  constexpr std::string_view kLine =
      "I gpu_device.cc:1639] Created device /job:localhost/replica:0/task:0/device:GPU:0 with 100 MB memory:  -> "
      "device: 0";
  EXPECT_EQ(leak_forecast_of({.leak = kMiB}, std::nullopt, kLine).value().limit, 100 * kMiB);
  EXPECT_EQ(leak_forecast_of({.leak = kMiB}, 50 * kMiB, kLine).value().limit, 50 * kMiB);
}

}  // namespace
}  // namespace mlog
