#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "attribution/attribution.h"
#include "leaks/growth.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

using testing::ElementsAre;

std::vector<int64_t> step_numbers(const mlog::Run& run) {
  std::vector<int64_t> numbers;
  for (const Step& step : run.steps.list) numbers.push_back(step.number);
  return numbers;
}

// One call of a function with these kernels, each of which allocates and frees.
void call(LogBuilder& log, int64_t& id, const std::vector<std::string>& kernels) {
  log.step(-1000 - id);
  for (const std::string& kernel : kernels) {
    ++id;
    log.allocate(kernel, id, 8).output(kernel, id, 8).free(id);
  }
}

LogBuilder counting_run(int64_t first_id, int64_t last_id, Bytes bytes) {
  LogBuilder log;
  for (int64_t id = first_id; id <= last_id; ++id) log.in_step(-1000 - id).allocate("a", id, bytes);
  return log;
}

TEST(Accounting, AnOutputRevealsABufferUntilItsAddressIsReused) {
  const auto run =
      LogBuilder().output("xla", 5, 100, 1000).allocate("a", 6, 10, 1100).allocate("b", 7, 20, 1099).replay();
  EXPECT_EQ(peak_bytes(run), 110);
  EXPECT_EQ(top_account(run).live, 30);
  EXPECT_EQ(top_account(run).totals.bytes, 30);
}

TEST(Accounting, TheSecondRecordOfADeferredFreeReleasesNothing) {
  LogBuilder log;
  log.raw_allocate("op", 1, 100)
      .raw_free("op", 1, true)
      .raw_allocate("other", 2, 50)
      .raw_free("op", 2)
      .allocate("a", 3, 70)
      .raw_free("x", 3);
  const auto run = log.replay();
  // Any other raw free closes what it names, a tensor too.
  EXPECT_EQ(top_account(run).live, 50);
  EXPECT_EQ(warned(run, Anomaly::kUnmatchedFrees), 0);
}

TEST(Accounting, AFreeWithoutAnAllocatorClosesTheOnlyBufferWithItsId) {
  LogBuilder log;
  log.on("gpu").allocate("a", 1, 100).allocate("a", 2, 50).on("cpu").allocate("a", 2, 1).on("").free(1).free(2);
  const auto run = log.replay();
  EXPECT_EQ(top_account(run).live, 50);
  EXPECT_EQ(warned(run, Anomaly::kUnmatchedFrees), 1);
}

TEST(Accounting, AnAllocatorWithoutIdsHasNoPeak) {
  const auto run = LogBuilder().on("gpu_async_0").allocate("a", 0, 100).free(0).replay();
  EXPECT_EQ(top_account(run).known_peak(), std::nullopt);
  EXPECT_EQ(top_account(run).totals.bytes, 100);
  EXPECT_EQ(warned(run, Anomaly::kNoAllocationIds), 1);
}

TEST(Accounting, SizesThatWouldOverflowAreSkipped) {
  const auto run = LogBuilder()
                       .allocate("a", 1, kMaxBytes)
                       .allocate("a", 2, kMaxBytes)
                       .allocate("a", 3, -1)
                       .allocate("a", 4, INT64_MAX)
                       .replay();
  EXPECT_EQ(peak_bytes(run), kMaxBytes);
  EXPECT_EQ(warned(run, Anomaly::kInvalidSizes), 3);
}

TEST(Coverage, GapsCountOnlyWhereACounterMadeTheIds) {
  LogBuilder in_hundreds;
  for (int64_t id = 100; id <= 3000; id += 100)
    in_hundreds.allocate("a", id, 1).allocate("a", id + 1, 1).allocate("a", id + 2, 1);
  EXPECT_EQ(warned(in_hundreds.replay(), Anomaly::kLowCoverage), 0);
  const auto run = replay_bytes(counting_run(1, 20, 1).text() + counting_run(1001, 1020, 1).text());
  EXPECT_EQ(warned(run, Anomaly::kLowCoverage), 980);
}

TEST(Runs, IdsThatStartAgainBeginAnotherRun) {
  const std::string text = counting_run(1, 30, 100).text() + counting_run(1, 20, 1).text();
  EXPECT_EQ(peak_bytes(replay_bytes(text)), 20);
  EXPECT_EQ(warned(replay_bytes(text), Anomaly::kMultipleRuns), 2);
  EXPECT_EQ(peak_bytes(replay_bytes(text, {.run = 1})), 3000);
  EXPECT_EQ(warned(replay_bytes(text, {.run = 1}), Anomaly::kMultipleRuns), 0);
}

TEST(Runs, OneRepeatedIdIsACollision) {
  const auto run = replay_bytes(counting_run(1, 30, 1).allocate("a", 1, 5).text() + counting_run(31, 50, 1).text());
  EXPECT_EQ(run.run_count, 1);
  EXPECT_EQ(warned(run, Anomaly::kIdCollisions), 1);
  EXPECT_EQ(peak_bytes(run), 54);
}

TEST(Runs, IdsReusedInEachStepAreOneRun) {
  LogBuilder log;
  for (int64_t step = 1; step <= 20; ++step)
    log.step(step).allocate("a", 1, 1).allocate("a", 2, 1).allocate("a", 3, 1).free(1).free(2).free(3);
  const auto run = log.replay();
  EXPECT_EQ(run.steps.list.size(), 20);
  EXPECT_TRUE(run.warnings.empty());
}

TEST(Runs, IdsReusedInEachCallAreOneRun) {
  LogBuilder log;
  for (int64_t step = 1; step <= 20; ++step) {
    for (int64_t id = 1; id <= 6; ++id) log.in_step(-1000 - step).allocate("a", id, 1).free(id);
  }
  EXPECT_EQ(log.replay().run_count, 1);
}

TEST(Runs, ShortRunsAreAllFound) {
  LogBuilder log;
  for (int64_t step = 1; step <= 5; ++step) log.step(step).allocate("a", step, 100);
  const auto run = replay_bytes(log.text() + log.text() + log.text());
  EXPECT_EQ(run.run_count, 3);
  EXPECT_EQ(peak_bytes(run), 500);
}

TEST(Runs, ARunThatResumesIsAnotherProcess) {
  const auto run =
      replay_bytes(counting_run(1, 500, 1).text() + counting_run(1, 40, 1).text() + counting_run(501, 520, 1).text());
  EXPECT_EQ(warned(run, Anomaly::kMultipleProcesses), 1);
}

TEST(Steps, IdZeroIsAStepOnlyIfAnnouncedOrCounted) {
  const auto with_ids = [](const std::vector<int64_t>& ids) {
    LogBuilder log;
    for (const int64_t id : ids) log.in_step(id).allocate("a", id + 1, 1);
    return step_numbers(log.replay());
  };
  EXPECT_THAT(with_ids({0, 1, 2}), ElementsAre(0, 1, 2));
  EXPECT_THAT(with_ids({0, 5, 6}), ElementsAre(5, 6));
  EXPECT_THAT(with_ids({0}), ElementsAre());
  EXPECT_THAT(with_ids({81'234'567'890'123, 7'000'000'000'000}), ElementsAre(1, 2));
  EXPECT_THAT(step_numbers(LogBuilder().step(0).allocate("a", 1, 1).replay()), ElementsAre(0));
}

TEST(Steps, TheMainLoopLeavesOutTheInputPipelineAndValidation) {
  LogBuilder log;
  int64_t id = 0;
  for (int batch = 0; batch < 100; ++batch) {
    for (int example = 0; example < 4; ++example) call(log, id, {"args_0", "decode", "crop"});
    call(log, id, {"x", "dense", "loss", "gradient_tape/dense", batch % 2 == 0 ? "then" : "else"});
    if (batch % 10 == 9) call(log, id, {"x", "dense", "loss"});
  }
  const auto run = log.replay();
  EXPECT_EQ(run.steps.source, StepSource::kMainLoop);
  EXPECT_EQ(run.steps.list.size(), 100);
  EXPECT_EQ(log.replay({.steps = {Pattern("decode")}}).steps.list.size(), 400);
}

TEST(Steps, AFunctionThatTakesStarArgsIsKnownByItsGradients) {
  LogBuilder log;
  int64_t id = 0;
  for (int batch = 0; batch < 10; ++batch)
    call(log, id, {"args_0", "dense", "gradient_tape/dense", "gradient_tape/bias", "apply", "sub"});
  EXPECT_EQ(log.replay().steps.list.size(), 10);
}

std::vector<std::string> kernels_of_model(int number) {
  const std::string layer = "dense_" + std::to_string(number);
  return {layer + "/MatMul", layer + "/Relu", "gradient_tape/" + layer + "/MatMul", "loss"};
}

TEST(Steps, AModelThatIsBuiltAgainIsTheSameLoop) {
  LogBuilder log;
  int64_t id = 0;
  for (int model = 0; model < 3; ++model) {
    call(log, id, {"assignvariableop_resource", "assignvariableop_1_resource"});
    for (int batch = 0; batch < 4; ++batch) call(log, id, kernels_of_model(model));
  }
  EXPECT_EQ(log.replay().steps.list.size(), 12);
}

TEST(Steps, TwoModelsThatTakeTurnsAreNot) {
  LogBuilder log;
  int64_t id = 0;
  for (int batch = 0; batch < 20; ++batch) call(log, id, kernels_of_model(batch % 2));
  EXPECT_EQ(log.replay().steps.list.size(), 10);
}

TEST(Steps, NorAreTrainingAndEvaluationUnderXla) {
  LogBuilder log;
  int64_t id = 0;
  for (int batch = 0; batch < 10; ++batch) call(log, id, {"x", "unknown", "unknown_0", "unknown_1", "unknown_2"});
  for (int batch = 0; batch < 10; ++batch) call(log, id, {"x", "unknown"});
  EXPECT_EQ(log.replay().steps.list.size(), 10);
}

TEST(Steps, AJobThatDiesInItsFirstBatchHasOneStep) {
  LogBuilder log;
  int64_t id = 0;
  call(log, id, {"assignvariableop_resource", "assignvariableop_1_resource"});
  for (int replica = 0; replica < 2; ++replica) call(log, id, {"remotecall_target", "RemoteCall"});
  log.step(-7).allocate("embedding", ++id, 8);
  call(log, id, {"RandomShuffle"});
  log.step(-7).allocate("dense", ++id, 8);
  const auto run = log.replay();
  ASSERT_EQ(run.steps.list.size(), 1);
  EXPECT_EQ(run.steps.list[0].id, -7);
}

// Calls of one allocation each, with eager allocations before and after them.
bool calls_cover_little(int64_t before, int calls, int64_t after, Bytes eager_size = 8) {
  LogBuilder log;
  int64_t id = 0;
  const auto eager = [&](int64_t count) {
    for (log.in_step(0); count > 0; --count) log.allocate("MatMul", ++id, eager_size);
  };
  eager(before);
  for (int batch = 0; batch < calls; ++batch) call(log, id, {"predict"});
  eager(after);
  return log.replay().steps.cover_little;
}

TEST(Steps, CallsCoverLittleIfTheyAreUnderATenthOfTheWorkOrAreFewAndEndBeforeItsMiddle) {
  EXPECT_FALSE(calls_cover_little(45, 10, 45));
  EXPECT_TRUE(calls_cover_little(46, 10, 45));
  EXPECT_FALSE(calls_cover_little(500, 10, 0, 1));
  EXPECT_FALSE(calls_cover_little(0, 5, 5));
  EXPECT_TRUE(calls_cover_little(0, 5, 6));
}

TEST(Steps, MarkersThatRepeatEachEpochCountFromOne) {
  const ReplayOptions marked{{.step_marker = Pattern(R"(batch (\d+))")}};
  LogBuilder log;
  log.line("batch 5").allocate("a", 1, 1).line("batch 7").allocate("a", 2, 1);
  EXPECT_THAT(step_numbers(log.replay(marked)), ElementsAre(5, 7));
  log.line("batch 5").allocate("a", 3, 1);
  EXPECT_THAT(step_numbers(log.replay(marked)), ElementsAre(1, 2, 3));
  for (int i = 0; i < 9; ++i) log.line("batch 1");
  EXPECT_EQ(warned(log.replay(marked), Anomaly::kBufferedStepMarkers), 9);
}

TEST(Steps, MarkersThatWentMissingAreNoticed) {
  LogBuilder log;
  for (const int64_t number : {1, 2, 3, 5, 6}) log.line("step " + std::to_string(number)).allocate("a", number, 1);
  EXPECT_EQ(warned(log.replay({{.step_marker = Pattern(R"(^step (\d+))")}}), Anomaly::kSkippedStepMarkers), 1);
}

LogBuilder traced_region() {
  LogBuilder log;
  log.on("GPU_0_bfc")
      .bfc("Extending allocation by 8.0KiB bytes for GPU_0_bfc.")
      .bfc("Allocated memory at 0x1000 to 0x3000");
  return log;
}

TEST(Trace, AChunkIsSplitOnlyIfItIsTwiceTheRequest) {
  // 1,000 bytes are cut from 8,192; the 7,168 left are less than twice 4,096.
  const auto run =
      traced_region().bfc("AllocateRaw GPU_0_bfc  1000 0x1000").bfc("AllocateRaw GPU_0_bfc  4000 0x1400").replay();
  EXPECT_EQ(peak_bytes(run), 8192);
  EXPECT_EQ(warned(run, Anomaly::kEstimatedSizes), 2);
}

TEST(Trace, ABufferCountsOnceAndKeepsItsName) {
  LogBuilder log = traced_region();
  log.bfc("AllocateRaw GPU_0_bfc  512").bfc("AllocateRaw GPU_0_bfc  512 0x1000").allocate("dense", 1, 512, 0x1000);
  log.bfc("AllocateRaw GPU_0_bfc  512 0x1200")
      .free(1)
      .bfc("DeallocateRaw GPU_0_bfc 512")
      .bfc("AllocateRaw GPU_0_bfc  99999 (nil)");
  const auto run = log.replay();
  EXPECT_EQ(peak_bytes(run), 1024);
  ASSERT_EQ(run.lifetimes.buffers.size(), 2);
  EXPECT_EQ((*run.names)[run.lifetimes.buffers[0].kernel], "dense");
  EXPECT_EQ((*run.names)[run.lifetimes.buffers[1].kernel], "(unnamed 512 B)");
  EXPECT_EQ(run.lifetimes.buffers[1].freed, kNever);
}

TEST(Trace, AWrongGuessAtAFreeIsMendedByTheNextAddress) {
  LogBuilder log = traced_region();
  log.bfc("AllocateRaw GPU_0_bfc  512 0x1000")
      .bfc("AllocateRaw GPU_0_bfc  512 0x1200")
      .bfc("DeallocateRaw GPU_0_bfc 512");
  // The older one was freed: its 512 bytes lie before a live buffer, and are too few to split.
  const auto run = log.bfc("AllocateRaw GPU_0_bfc  300 0x1000").replay();
  EXPECT_EQ(top_account(run).live, 1024);
}

TEST(Trace, EachBufferKeepsItsIdentityWhenAGuessIsMended) {
  // With so many events in between, the wrong free has left the merger's queue.
  for (const int delay : {0, 2000}) {
    LogBuilder log = traced_region().step(1);
    log.bfc("AllocateRaw GPU_0_bfc  512 0x1000").output("mask", 1, 512, 0x1000).step(2);
    log.bfc("AllocateRaw GPU_0_bfc  512 0x1200").output("weight", 2, 512, 0x1200).bfc("DeallocateRaw GPU_0_bfc 512");
    for (int i = 0; i < delay; ++i) log.output("scalar", 0, 4);
    const auto run = log.step(3).output("weight", 2, 512, 0x1200).replay();
    const Leaks leaks = all_leaks(run);
    ASSERT_EQ(leaks.candidate_bytes, 512) << delay;
    const Buffer& kept = leaks.sites.at(0).typical();
    EXPECT_EQ((*run.names)[kept.kernel], "weight");
    EXPECT_EQ(kept.id, 2);
    EXPECT_EQ(run.steps.number_at(kept.owner), 2);
    EXPECT_EQ(total_bytes(buffers_at_peak(run, kept.allocator)), 1024);
  }
}

TEST(Trace, AnIdThatIsLoggedLateDoesNotDisplaceOneThatARecordGave) {
  LogBuilder log = traced_region();
  log.bfc("AllocateRaw GPU_0_bfc  512 0x1000");
  log.bfc("AllocateRaw GPU_0_bfc  512 0x1200").allocate("mask", 3, 512, 0x1200);
  log.bfc("AllocateRaw GPU_0_bfc  256 0x1400").allocate("late", 2, 256, 0x1400);
  const auto run = log.free(3).bfc("DeallocateRaw GPU_0_bfc 512").replay();
  ASSERT_GE(run.lifetimes.buffers.size(), 2);
  EXPECT_EQ(run.lifetimes.buffers[0].freed, kNever);
  EXPECT_NE(run.lifetimes.buffers[1].freed, kNever);
}

TEST(Runs, AnAllocationInTheLastRunsPoolIsAnotherProcess) {
  const auto begin_process = [](LogBuilder& log, const std::string& page) {
    log.bfc("Creating new BFCAllocator named: gpu").bfc("Extending allocation by 4.0KiB bytes for gpu.");
    log.bfc("Allocated memory at 0x" + page + "0000 to 0x" + page + "1000")
        .bfc("AllocateRaw gpu  8 0x" + page + "0000");
  };
  LogBuilder log;
  begin_process(log, "1");
  begin_process(log, "2");
  EXPECT_EQ(warned(log.replay(), Anomaly::kMultipleRuns), 2);
  EXPECT_EQ(warned(log.bfc("AllocateRaw gpu  8 0x10100").replay(), Anomaly::kMultipleProcesses), 1);
}

}  // namespace
}  // namespace mlog
