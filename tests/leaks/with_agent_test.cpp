// What the agent's facts add to a verdict: holders, causes and the process's own memory.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "check/rules.h"
#include "diff/diff.h"
#include "session/session.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

constexpr int kAgentSteps = 32;

mlog::Run job_of(const std::function<void(AgentJob&, int)>& step, const std::string& allocator = "GPU_0_bfc") {
  AgentJob job(allocator);
  const LoopId loop = job.loop();
  for (int number = 0; number < kAgentSteps; ++number) {
    step(job.iterate(loop), number);
    job.run("Step");
  }
  return job.replay();
}

TEST(HeldBy, IsTheVariableWithMostOfThePileAndNotTheLoopsOwn) {
  std::vector<AgentJob::Tensor> kept;
  const mlog::Run run = job_of([&](AgentJob& job, int step) {
    if (step == 16)
      job.holder(1, "history", kept).holder(1, "result", {kept.back()}).holder(1, "last", {kept[14], kept[15]});
    kept.push_back(job.keep("MatMul", "job.py:4"));
  });
  EXPECT_EQ(all_leaks(run).sites.at(0).held_by, "history");
}

TEST(HeldBy, IsUnknownIfNoVariableHasMostOfThePile) {
  const mlog::Run run =
      job_of([&](AgentJob& job, int step) { job.holder(step + 1, "result", {job.keep("MatMul", "job.py:4")}); });
  EXPECT_EQ(all_leaks(run).sites.at(0).verdict(), Verdict::kGrowing);
  EXPECT_EQ(all_leaks(run).sites.at(0).held_by, std::nullopt);
}

TEST(HeldBy, FollowsOneBufferThatIsReplacedByLargerOnes) {
  std::optional<AgentJob::Tensor> whole;
  const mlog::Run run = job_of([&](AgentJob& job, int step) {
    const AgentJob::Tensor larger = job.keep("ConcatV2", "job.py:4", (step + 1) * kMiB);
    if (whole) job.release(*whole);
    whole = larger;
    if (step == 16) job.holder(1, "everything", {larger});
  });
  EXPECT_EQ(all_leaks(run).sites.at(0).held_by, "everything");
}

TEST(Comparison, KeepsLinesApartAndStillMatchesOneThatHasMoved) {
  const auto side = [](const std::string& moving_line, Bytes bytes) {
    AgentJob job;
    job.keep("MatMul", "job.py:1", kMiB);
    job.keep("MatMul", moving_line, bytes);
    return Session(job.replay());
  };
  const Comparison comparison = compare(side("job.py:5", kMiB), side("job.py:7", 3 * kMiB), true, std::nullopt);
  ASSERT_EQ(comparison.kernels.size(), 2);
  EXPECT_EQ(comparison.kernels[0].place().source, "job.py:7");
  EXPECT_EQ(comparison.kernels[0].delta(), 2 * kMiB);
  EXPECT_FALSE(comparison.kernels[1].is_remarkable());
}

std::optional<Cause> cause_of(const std::function<void(AgentJob&, int)>& step) {
  const mlog::Run run = job_of(step);
  return find_remaking(run.agent, run.steps);
}

void trace_anew(AgentJob& job, int step) { job.run(fmt::format("__inference_train_step_{}", step)); }

TEST(Causes, AFunctionThatIsTracedAgainAndAgainIsNamed) {
  const Cause cause = cause_of(trace_anew).value_or(Cause{});
  EXPECT_EQ(std::tuple(cause.kind, cause.function, cause.times),
            std::tuple(CauseKind::kRetracing, "train_step", kAgentSteps));
}

TEST(Causes, AFewTracesOrEarlyOnesAreNone) {
  EXPECT_FALSE(cause_of([](AgentJob& job, int step) { trace_anew(job, step / 8); }));
  EXPECT_FALSE(cause_of([](AgentJob& job, int step) { trace_anew(job, std::min(step, 10)); }));
}

TEST(Causes, LoadingAModelAgainIsNoRetracing) {
  EXPECT_FALSE(
      cause_of([](AgentJob& job, int step) { job.run(fmt::format("__inference_restored_function_body_{}", step)); }));
}

TEST(Causes, ThreeModelsGoBeforeTheirTraces) {
  const auto cause_with_model_every = [](int period) {
    return cause_of([period](AgentJob& job, int step) {
             if (step % period == 0) job.log().fact(R"(model_made { source: "job.py:7" })");
             trace_anew(job, step);
           })
        .value_or(Cause{})
        .kind;
  };
  EXPECT_EQ(cause_with_model_every(12), CauseKind::kModelsInLoop);
  EXPECT_EQ(cause_with_model_every(16), CauseKind::kRetracing);
}

mlog::Run job_with_rss(const std::function<Bytes(int64_t)>& above_start) {
  return job_of([&](AgentJob& job, int step) { job.rss(200 * kMiB + above_start(step)); });
}

HostGrowth host_of(const mlog::Run& run) { return judge_host(run.agent, run.steps).value_or(HostGrowth{}); }
Verdict verdict_on_rss(const std::function<Bytes(int64_t)>& above_start) {
  return host_of(job_with_rss(above_start)).verdict;
}

TEST(Host, ASteadyOrRegularClimbIsALeakWithItsTrueRate) {
  const HostGrowth steady =
      host_of(job_with_rss([](int64_t step) { return step * kMiB + std::min<int64_t>(step, 3) * 40 * kMiB; }));
  EXPECT_EQ(std::pair(steady.verdict, steady.bytes_per_step()), std::pair(Verdict::kGrowing, std::optional(kMiB)));
  const HostGrowth by_epoch = host_of(job_with_rss([](int64_t step) { return step / 4 * 8 * kMiB + step * 100; }));
  EXPECT_NEAR(static_cast<double>(by_epoch.bytes_per_step().value_or(0)), 2.0 * kMiB, 1000);
}

TEST(Host, WarmUpCreepAndOneJumpAreNoLeak) {
  EXPECT_EQ(verdict_on_rss([](int64_t step) { return std::min<int64_t>(step, 14) * 20 * kMiB; }), Verdict::kStable);
  EXPECT_EQ(verdict_on_rss([](int64_t step) { return step * 200 * kKiB; }), Verdict::kStable);
  EXPECT_EQ(verdict_on_rss([](int64_t step) { return step * 20 * kKiB + step / 28 * 300 * kMiB; }), Verdict::kStable);
}

TEST(Host, TwoLateJumpsRaiseADoubtIfTheyAreLarge) {
  const auto two_jumps_of = [](Bytes size) {
    return verdict_on_rss([size](int64_t step) { return (step / 19 + step / 29) * size; });
  };
  EXPECT_EQ(two_jumps_of(40 * kMiB), Verdict::kUndecided);
  EXPECT_EQ(two_jumps_of(20 * kMiB), Verdict::kStable);
}

mlog::Run job_with_new_shape_every(int period, Bytes rise_each_step) {
  return job_of([=](AgentJob& job, int step) {
    job.rss(200 * kMiB + step * rise_each_step).run("Conv2D", 2 * kKiB + step / period * kKiB);
  });
}

TEST(Host, AClimbBesideEverNewShapesMayBeACacheOfKernels) {
  const HostGrowth host = host_of(job_with_new_shape_every(1, kMiB));
  EXPECT_EQ(std::pair(host.verdict, host.bytes_per_step()), std::pair(Verdict::kUndecided, std::optional(kMiB)));
  EXPECT_EQ(host_of(job_with_new_shape_every(3, kMiB)).verdict, Verdict::kUndecided);
  EXPECT_EQ(host_of(job_with_new_shape_every(8, kMiB)).verdict, Verdict::kGrowing);
  EXPECT_EQ(host_of(job_with_new_shape_every(1, 20 * kMiB)).verdict, Verdict::kGrowing);
}

TEST(Host, NewShapesDoNotExcuseArraysOrRetracing) {
  const auto verdict_with = [](const std::function<void(AgentJob&, int)>& more) {
    const mlog::Run run = job_of([&](AgentJob& job, int step) {
      more(job.rss(200 * kMiB + step * kMiB).run("Conv2D", 2 * kKiB + step * kKiB), step);
    });
    return host_of(run).verdict;
  };
  EXPECT_EQ(verdict_with(trace_anew), Verdict::kGrowing);
  EXPECT_EQ(verdict_with([](AgentJob& job, int step) { job.holder(step + 1, "frames", {}, step * kMiB); }),
            Verdict::kGrowing);
}

TEST(Host, TensorsThatLeakOnTheCpuAreNotCountedTwice) {
  const auto leak = [](AgentJob& job, int step) {
    job.rss(200 * kMiB + 9 * kMiB * step).keep("MatMul", "job.py:4", 8 * kMiB);
  };
  EXPECT_EQ(host_of(job_of(leak, "bfc_cpu_allocator_for_gpu")).verdict, Verdict::kStable);
  EXPECT_EQ(host_of(job_of(leak, "GPU_0_bfc")).verdict, Verdict::kGrowing);
}

TEST(Host, ArraysAreNamedOnlyIfTheyExplainHalfOfTheGrowth) {
  const auto holder_with = [](Bytes arrays_each_step) {
    return host_of(job_of([=](AgentJob& job, int step) {
             job.rss(200 * kMiB + step * kMiB);
             if (step == 8 || step == 16)
               job.holder(step, "dataset", {}, 1000 * kMiB).holder(step, "frames", {}, step * arrays_each_step);
           }))
        .held_by;
  };
  EXPECT_EQ(holder_with(kMiB), "frames");
  EXPECT_EQ(holder_with(kMiB / 4), std::nullopt);
}

// Healthy training, and then a loop of inference.
mlog::Run training_then(const std::function<void(AgentJob&, int)>& iteration) {
  AgentJob job;
  const LoopId training = job.loop(kNoLoop, "TRAIN");
  for (int step = 0; step < 2000; ++step) job.iterate(training).rss(200 * kMiB).run("Step", kMiB);
  const LoopId later = job.loop();
  for (int number = 0; number < 20; ++number) iteration(job.iterate(later), number);
  return job.replay();
}

TEST(LaterLoop, ThatKeepsTensorsLeaksThoughItIsASmallPartOfTheRun) {
  std::vector<AgentJob::Tensor> kept;
  const mlog::Run run = training_then([&](AgentJob& job, int number) {
    kept.push_back(job.keep("Relu", "job.py:9", kMiB));
    if (number < 19) return;
    job.holder(1, "outputs", kept);
    for (const AgentJob::Tensor& tensor : kept) job.release(tensor);
  });
  const LeakSite site = all_leaks(run).sites.at(0);
  EXPECT_EQ(std::tuple(site.verdict(), site.held_by, site.bytes_per_iteration, run.steps.phases[site.loop].source),
            std::tuple(Verdict::kGrowing, std::optional<std::string>("outputs"), std::optional(kMiB), "job.py:2"));
}

TEST(LaterLoop, ThatKeepsHostMemoryRaisesADoubt) {
  const HostGrowth host =
      host_of(training_then([](AgentJob& job, int number) { job.rss((200 + number) * kMiB).run("Relu"); }));
  EXPECT_TRUE(host.is_in_doubt());
  EXPECT_EQ(host.excuse, HostExcuse::kGathersResults);
}

TEST(Predict, GathersItsOutputWithoutLeakingUnlessItNeverReturns) {
  for (const bool returns : {true, false}) {
    AgentJob job;
    const LoopId batches = job.loop(kNoLoop, "PREDICT");
    std::vector<AgentJob::Tensor> outputs;
    outputs.reserve(kAgentSteps);
    for (int batch = 0; batch < kAgentSteps; ++batch) outputs.push_back(job.iterate(batches).keep("Relu", "job.py:3"));
    for (const AgentJob::Tensor& output : outputs) {
      if (returns) job.release(output);
    }
    EXPECT_EQ(all_leaks(job.replay()).leaked_bytes == 0, returns);
  }
}

TEST(Causes, WhatTfDataPilesUpIsSaidToBeThat) {
  const mlog::Run run = job_of([](AgentJob& job, int /*step*/) {
    job.begin("IteratorGetNext", "job.py:5").end().log().in_thread(AgentJob::kMainThread + 1);
    job.allocate_in("Unknown", -6, kMiB);
  });
  EXPECT_EQ(all_leaks(run).cause().value_or(Cause{}).kind, CauseKind::kInputPipeline);
}

TEST(HostRules, ALevelRunPassesWithoutSteps) {
  AgentJob job;
  for (int round = 0; round < 200; ++round) {
    job.rss(200 * kMiB);
    for (int op = 0; op < 40; ++op) job.run("Step");
  }
  const mlog::Run run = job.replay();
  ASSERT_TRUE(run.steps.list.empty());
  Budget budget;
  budget.max_rss_growth = kKiB;
  EXPECT_EQ(judge_rules(Session(run), budget).at(0).status(), RuleStatus::kPassed);
}

TEST(HostRules, GrowthPassesOnlyOnEvidence) {
  const auto status = [](const mlog::Run& run) {
    Budget budget;
    budget.max_rss_growth = 100 * kKiB;
    return judge_rules(Session(run), budget).at(0).status();
  };
  EXPECT_EQ(status(job_with_rss([](int64_t step) { return step * 50 * kKiB; })), RuleStatus::kPassed);
  EXPECT_EQ(status(job_with_rss([](int64_t step) { return step * 200 * kKiB; })), RuleStatus::kUndecided);
  EXPECT_EQ(status(job_with_rss([](int64_t step) { return step * kMiB; })), RuleStatus::kFailed);
  EXPECT_EQ(status(job_with_new_shape_every(1, kMiB)), RuleStatus::kUndecided);
  EXPECT_EQ(status(job_of([](AgentJob&, int) {})), RuleStatus::kUndecided);
}

}  // namespace
}  // namespace mlog
