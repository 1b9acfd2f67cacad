#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "report/intervals.h"
#include "report/page.h"
#include "report/samples.h"
#include "session/selection.h"
#include "session/session.h"
#include "support/agent_job.h"
#include "support/exercise.h"

namespace mlog {
namespace {

std::vector<Time> times_of(const std::vector<LevelSample>& samples) {
  std::vector<Time> times(samples.size());
  std::ranges::transform(samples, times.begin(), &LevelSample::time);
  return times;
}

// Both passes over a log, for its highest allocator. The windows are the whole run, and then `more`.
struct SampledLog {
  SessionPtr session;
  const mlog::Run& run = session->run();
  SampledAllocator sampled;

  SampledLog(const LogBuilder& log, size_t cells, std::vector<SampledWindow> more = {})
      : session(Session::open(log_in_memory(log.text()), {})) {
    more.insert(more.begin(), {{1, kNever}, cells, cells_of_run(run.steps, cells)});
    sampled = sample_again(*session, {{run.accounts.reported.front(), std::move(more)}}).front();
  }

  Intervals intervals(int64_t effort = kMatchingEffort) const {
    return find_intervals(sampled, run, role_judge_of(*session), effort);
  }
  const std::vector<LevelSample>& whole_run() const { return sampled.windows.front().samples; }
  Bands bands() const { return choose_bands(intervals(), whole_run(), *run.names); }
};

BytesByRole roles_of_intervals(const Intervals& intervals, Time time) {
  BytesByRole bytes;
  for (const Interval& interval : intervals.list) {
    const Piece& piece = intervals.kinds[interval.kind];
    if (interval.from <= time && time < interval.until) bytes[piece.role] += piece.buffer->bytes * interval.count;
  }
  return bytes;
}

LogBuilder random_churn(int allocations) {
  LogBuilder log;
  std::mt19937 random(7);
  std::vector<int64_t> live;
  for (int id = 1; id <= allocations; ++id) {
    log.allocate("op", id, static_cast<Bytes>(random() % 4096 + 1));
    live.push_back(id);
    while (live.size() > random() % 40) {
      std::swap(live[random() % live.size()], live.back());
      log.free(live.back());
      live.pop_back();
    }
  }
  return log;
}

// Each step gives the one variable a new buffer, and frees the old one afterwards.
AgentJob swapping_job() {
  AgentJob job;
  job.log().fact(R"(variable { id: 1 name: "kernel" bytes: 4096 source: "job.py:3" layer: "dense" })");
  AgentJob::Tensor weights = job.keep("Fill", "job.py:3", 4 * kKiB);
  const LoopId loop = job.loop();
  for (int step = 0; step < 10; ++step) {
    const AgentJob::Tensor updated = job.iterate(loop).keep("Sub", "job.py:9", 4 * kKiB);
    job.release(std::exchange(weights, updated)).run("MatMul");
  }
  return job;
}

TEST(LevelSamples, ThinningKeepsTheEndsTheHighestAndWhatHoldsThroughAPause) {
  std::vector<LevelSample> samples{{0, 0, 0},  {1, 1, 5},  {2, 2, 9},  {3, 3, 9},  {4, 4, 2},
                                   {11, 5, 7}, {12, 6, 1}, {35, 7, 4}, {36, 8, 3}, {37, 9, 2}};
  thin_samples(samples, even_cells({1, 40}, 4));
  EXPECT_THAT(times_of(samples), testing::ElementsAre(0, 2, 11, 12, 35, 37));
}

TEST(LevelSamples, AShortStepGetsAsManyCellsAsItNeedsBesideALongOne) {
  LogBuilder log;
  int64_t id = 0;
  for (const auto& [step, count] : {std::pair(1, 2000), std::pair(2, 10), std::pair(3, 10)}) {
    log.step(step);
    for (int i = 0; i < count; ++i) log.allocate("op", ++id, 256);
  }
  const mlog::Run run = log.replay();
  const Cells cells = cells_of_run(run.steps, 40);
  EXPECT_LE(cells.size(), 40);
  EXPECT_GE(std::ranges::count_if(cells, [&](Time time) { return run.steps.window_of(1).contains(time); }), 10);
}

TEST(SampleTracer, TheBuffersThatItKeepsAddUpAtEverySample) {
  const SampledLog log(random_churn(3000), 50, {{{1000, 1200}, 1000, {}}});
  EXPECT_LE(log.whole_run().size(), 60);
  EXPECT_EQ(log.whole_run()[highest_sample(log.whole_run())].time, top_account(log.run).peak.time);
  EXPECT_EQ(log.sampled.windows.back().samples.size(), 202);
  EXPECT_LT(log.sampled.buffers.size(), 3000 / 2);
  const Intervals intervals = log.intervals();
  for (const SampledWindow& window : log.sampled.windows) {
    for (const LevelSample& sample : window.samples)
      EXPECT_EQ(roles_of_intervals(intervals, sample.time).total(), sample.bytes);
  }
}

TEST(SampleTracer, AWindowInWhichNothingHappensHasTheLevelThatItCarries) {
  LogBuilder log;
  log.allocate("a", 1, 4096).on("other").allocate("b", 1, 1).allocate("b", 2, 1);
  const SampledLog sampled(log, 10, {{{2, 3}, 10, {}}});
  ASSERT_EQ(sampled.sampled.windows.back().samples.size(), 1);
  EXPECT_EQ(sampled.sampled.windows.back().samples.front().bytes, 4096);
}

TEST(Intervals, AVariableThatChangesItsBufferIsWeightsOnceAtEveryMoment) {
  const SampledLog log(swapping_job().log(), 1000);
  const Intervals intervals = log.intervals();
  ASSERT_GT(log.whole_run().size(), 40);
  for (const LevelSample& sample : std::span(log.whole_run()).subspan(1)) {
    EXPECT_EQ(roles_of_intervals(intervals, sample.time)[Role::kWeights], 4 * kKiB) << sample.time;
  }
  EXPECT_FALSE(intervals.variables_lag);
}

TEST(Intervals, VariablesOfOneSizeDoNotAllMoveWhenOneChangesItsBuffer) {
  constexpr int kVariables = 40;
  constexpr int kSteps = 10;
  AgentJob job;
  std::vector<AgentJob::Tensor> weights;
  for (int id = 1; id <= kVariables; ++id) {
    job.log().fact(fmt::format(R"(variable {{ id: {0} name: "v{0}" bytes: 1024 }})", id));
    weights.push_back(job.keep("Fill", "job.py:3"));
  }
  const LoopId loop = job.loop();
  for (int step = 0; step < kSteps; ++step) {
    job.iterate(loop);
    for (AgentJob::Tensor& weight : weights) job.release(std::exchange(weight, job.keep("Sub", "job.py:9")));
  }
  // A buffer has one interval before it takes over a variable, and one after.
  EXPECT_LE(SampledLog(job.log(), 10'000).intervals().list.size(), 2 * kVariables * (kSteps + 1));
}

TEST(Intervals, WithoutEffortToSpareItSaysThatVariablesLagAndKeepsTheTotals) {
  const SampledLog log(swapping_job().log(), 1, {{{1, kNever}, 1000, {}}});
  const Intervals intervals = log.intervals(0);
  EXPECT_TRUE(intervals.variables_lag);
  for (const LevelSample& sample : log.sampled.windows.back().samples) {
    EXPECT_EQ(roles_of_intervals(intervals, sample.time).total(), sample.bytes);
  }
}

TEST(MemoryCurve, WhatIsLiveAtThePeakIsListedFirstAndTheRestMakesUpTheLevel) {
  LogBuilder log;
  log.allocate("large", 1, 900).free(1).allocate("small", 2, 400).allocate("medium", 3, 600).free(2).free(3);
  const SampledLog sampled(log, 100);
  const Intervals intervals = sampled.intervals();
  const MemoryCurve curve = trace_curve(intervals, {1, {0, 0, 0}}, sampled.whole_run(), 1);
  ASSERT_EQ(curve.listed.size(), 1);
  EXPECT_EQ(intervals.kinds[curve.listed.front().kind].buffer->bytes, 600);
  EXPECT_EQ(curve.unlisted, 2);
  EXPECT_THAT(curve.rest_by_band.front(), testing::ElementsAre(0, 900, -900, 400, 0, -400, 0));
}

TEST(CloseUps, TheTypicalStepIsTheMedianAndChosenOnesTakeItsPlace) {
  LogBuilder log;
  int64_t step = 0;
  for (const Bytes bytes : {50, 10, 99, 30, 20, 1}) {
    ++step;
    log.step(step).allocate("op", step, bytes).free(step);
  }
  const mlog::Run run = log.replay();
  const auto numbers_for = [&](const Filters& filters) {
    std::vector<int64_t> numbers;
    for (const DetailedStep& detailed_step :
         choose_detailed_steps(run.steps, top_account(run), Selection(run, filters), {}, 2)) {
      numbers.push_back(run.steps.number_of(detailed_step.step).value_or(-1));
    }
    return numbers;
  };
  EXPECT_THAT(numbers_for({}), testing::ElementsAre(3, 5));
  EXPECT_THAT(numbers_for({.step = "4.."}), testing::ElementsAre(4, 3, 5));
}

TEST(Bands, AScopeThatHoldsMuchIsOpenedAndCallsAreLeftOut) {
  LogBuilder log;
  log.allocate("StatefulPartitionedCall/model/dense/MatMul", 1, 300).allocate("model/conv/Conv2D", 2, 290);
  log.allocate("adam/Sqrt", 3, 280);
  log.allocate("loss/Sum", 4, 270);
  const Bands bands = SampledLog(log, 100).bands();
  EXPECT_EQ(bands.noun, "scope");
  EXPECT_THAT(bands.names, testing::ElementsAre("model/dense", "model/conv", "adam", "loss"));
}

TEST(Bands, NumberedLayersGoTogetherOnlyIfTheFirstFewHoldLittle) {
  const auto names_for = [](int layers) {
    AgentJob job;
    for (int i = 0; i < layers; ++i) {
      job.begin("MatMul", "job.py:3", fmt::format(R"(layer: "dense_{}")", i)).allocate(kKiB);
      job.end();
    }
    return SampledLog(job.log(), 100).bands().names;
  };
  EXPECT_THAT(names_for(15), testing::AllOf(testing::SizeIs(kMostBands), testing::Contains("(others)")));
  EXPECT_THAT(names_for(60), testing::ElementsAre("dense (60 layers)"));
}

TEST(PhasesAt, NamesEachPhaseOnceAndSaysWhereItChanges) {
  AgentJob job;
  const LoopId epochs = job.loop();
  const LoopId training = job.loop(epochs);
  const LoopId checking = job.loop(epochs);
  for (int epoch = 0; epoch < 2; ++epoch) {
    job.iterate(epochs);
    for (int step = 0; step < 10; ++step) job.iterate(training).train();
    for (int batch = 0; batch < 10; ++batch) job.iterate(checking).run("MatMul");
  }
  const mlog::Run run = job.replay();
  const auto start_of = [&](StepIndex step) { return run.steps.window_of(step).first; };
  const Json phases = phases_at(run.steps, std::vector{start_of(0), start_of(9), start_of(10) - 3, start_of(10)});
  EXPECT_EQ(phases["changes"].dump(), "[[0,0],[2,1],[3,0]]");
  EXPECT_EQ(phases["rows"][0]["name"], "training loop");
  EXPECT_EQ(phases["rows"][1]["gives_steps"], false);
}

}  // namespace
}  // namespace mlog
