// The RAM of a JAX job: its queue of calls, the gaps between its arrays, and its programs.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "leaks/leaks.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

using MoreOfStep = std::function<void(AgentJob&, int)>;

// `level` is in MiB above the start.
HostGrowth host_of_jax_job(
    int steps, const std::function<Bytes(int)>& level, const MoreOfStep& more = [](AgentJob&, int) {}) {
  AgentJob job("cpu:0");
  job.log().fact(R"(computed_allocator { allocator_name: "cpu:0" })");
  const LoopId loop = job.loop();
  for (int step = 0; step < steps; ++step) {
    job.iterate(loop).rss((200 + level(step)) * kMiB);
    more(job.run("step", kKiB, "program { }"), step);
  }
  return find_leaks(job.replay()).host.value_or(HostGrowth{});
}

Bytes until_queue_is_full(int step) { return std::min(step, 42); }
Bytes without_end(int step) { return step; }

TEST(JaxHost, AClimbWhileTheQueueFillsIsNeverALeak) {
  for (int steps = 8; steps <= 120; ++steps) {
    const HostGrowth host = host_of_jax_job(steps, until_queue_is_full);
    EXPECT_NE(host.verdict, Verdict::kGrowing) << steps;
    EXPECT_TRUE(steps < 60 || host.verdict == Verdict::kStable) << steps;
  }
  EXPECT_EQ(host_of_jax_job(30, until_queue_is_full).excuse, HostExcuse::kQueuedCalls);
}

TEST(JaxHost, AClimbThatGoesOnIsNeverLevel) {
  for (int steps = 20; steps <= 120; ++steps) {
    const Verdict verdict = host_of_jax_job(steps, without_end).verdict;
    EXPECT_NE(verdict, Verdict::kStable) << steps;
    EXPECT_TRUE(steps < 70 || verdict == Verdict::kGrowing) << steps;
  }
}

MoreOfStep with_threads_arenas_of(Bytes mib) {
  return [mib](AgentJob& job, int step) {
    if (step > 0) return;
    job.log().fact(fmt::format(
        "host_memory {{ resident_bytes: {0} anonymous_bytes: {0} malloc_free_bytes: 1 threads_arenas_bytes: {1} }}",
        200 * kMiB, mib * kMiB));
  };
}

TEST(JaxHost, ASmallClimbMayBeTheArenasOfXlasThreads) {
  const HostGrowth host = host_of_jax_job(120, without_end, with_threads_arenas_of(80));
  EXPECT_EQ(host.verdict, Verdict::kUndecided);
  EXPECT_EQ(host.excuse, HostExcuse::kXlasArenas);
}

TEST(JaxHost, ArenasExcuseNoClimbThatIsLargeOrExceedsThem) {
  EXPECT_EQ(host_of_jax_job(140, without_end, with_threads_arenas_of(500)).verdict, Verdict::kGrowing);
  EXPECT_EQ(host_of_jax_job(120, without_end, with_threads_arenas_of(40)).verdict, Verdict::kGrowing);
}

TEST(JaxHost, GapsBetweenArraysThatPileUpAreNoSecondLeak) {
  const MoreOfStep keep = [](AgentJob& job, int) { job.keep("step", "job.py:9", kMiB); };
  EXPECT_EQ(host_of_jax_job(
                120, [](int step) { return Bytes{2} * step; }, keep)
                .verdict,
            Verdict::kStable);
  EXPECT_EQ(host_of_jax_job(
                120, [](int step) { return Bytes{9} * step; }, keep)
                .verdict,
            Verdict::kGrowing);
}

void compile_again(AgentJob& job, int /*step*/) {
  job.log().fact(R"(compilation { function: "step" source: "job.py:9" change: STATIC_ARGUMENT argument: "rate" })");
}

TEST(JaxHost, RecompilingIsALeakFromTheFirstSteps) {
  // Every third sample is taken while no call's temporaries are there.
  for (const auto level : {+without_end, +[](int step) { return Bytes{step + (step % 3 == 0 ? 0 : 30)}; }}) {
    const HostGrowth host = host_of_jax_job(24, level, compile_again);
    const Cause cause = host.split.cause.value_or(Cause{CauseKind::kNative});
    EXPECT_EQ(host.verdict, Verdict::kGrowing);
    EXPECT_EQ(cause.kind, CauseKind::kRecompiling);
    EXPECT_EQ(cause.change.argument, "rate");
  }
}

TEST(JaxHost, RecompilingThatLeavesNothingIsNone) {
  EXPECT_EQ(host_of_jax_job(
                24, [](int) { return Bytes{0}; }, compile_again)
                .verdict,
            Verdict::kStable);
}

TEST(JaxHost, EverOtherProgramsRaiseADoubt) {
  const HostGrowth host = host_of_jax_job(120, without_end, [](AgentJob& job, int step) {
    job.log().fact(fmt::format(R"(compilation {{ function: "test_{}" }})", step));
  });
  EXPECT_EQ(host.verdict, Verdict::kUndecided);
  EXPECT_EQ(host.excuse, HostExcuse::kNewPrograms);
}

TEST(JaxHost, AJobThatTrainsWithTensorFlowIsNoJaxJob) {
  const HostGrowth host = host_of_jax_job(30, without_end, [](AgentJob& job, int) { job.train(); });
  EXPECT_EQ(host.verdict, Verdict::kGrowing);
}

}  // namespace
}  // namespace mlog
