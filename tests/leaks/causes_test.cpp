// How the growth of the process's RAM is split, and what follows from that for verdicts, gates and forecasts.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "check/rules.h"
#include "leaks/leak_forecast.h"
#include "leaks/leaks.h"
#include "session/session.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

// In MiB above the start.
struct RamLevel {
  Bytes rss = 0;
  Bytes free = 0;
  Bytes main_arena = 0;
};

struct RamJob {
  std::function<RamLevel(int64_t)> level = [](int64_t step) { return RamLevel{step}; };
  std::string walk{};  // What the second walk has found. The two are ten steps apart.
  int first_walk = 20;
  int steps = 40;
  bool knows_malloc = true;
  std::function<void(AgentJob&, int)> more = [](AgentJob&, int) {};
  std::function<bool(int)> has_sample = [](int) { return true; };

  mlog::Run replay() const {
    AgentJob job;
    const LoopId loop = job.loop();
    for (int step = 0; step < steps; ++step) {
      const RamLevel now = level(step);
      const std::string malloc = fmt::format("malloc_free_bytes: {} threads_arenas_bytes: {}", (1 + now.free) * kMiB,
                                             (now.free - now.main_arena) * kMiB);
      job.iterate(loop);
      if (has_sample(step))
        job.log().fact(fmt::format("host_memory {{ resident_bytes: {0} anonymous_bytes: {0} {1} }}",
                                   (200 + now.rss) * kMiB, knows_malloc ? malloc : ""));
      if (step == first_walk) job.log().fact("heap_walk { }");
      if (step == first_walk + 10) job.log().fact(fmt::format("heap_walk {{ {} }}", walk));
      more(job.run("Step"), step);
    }
    mlog::Run run = job.replay();
    run.agent.machine_memory = 1024 * kMiB;
    return run;
  }
  HostGrowth host() const { return find_leaks(replay()).host.value_or(HostGrowth{}); }
  std::optional<CauseKind> cause() const {
    const std::optional<Cause> found = host().split.cause;
    return found ? std::optional(found->kind) : std::nullopt;
  }
};

std::string held(Bytes mib, std::string_view details = "", std::string_view path = "kept") {
  return fmt::format(R"(holder {{ path: "{}" bytes: {} gain: {} items_gained: 10 {} }})", path, 3 * mib * kMiB,
                     mib * kMiB, details);
}

std::string gains(Bytes reachable, Bytes garbage = 0) {
  return fmt::format("reachable_gain: {} garbage_gain: {} ", reachable * kMiB, garbage * kMiB);
}

std::string left(Bytes mib, std::string_view details) {
  return fmt::format("leftover {{ bytes: {} {} }} ", mib * kMiB, details);
}

TEST(Shares, AddUpToTheWholeGrowth) {
  const RamJob job{.level =
                       [](int64_t step) {
                         return RamLevel{10 * step, step};
                       },
                   .walk = gains(40, 20) + left(10, R"(op: "Mul" is_kernel: true)")};
  const HostShares shares = job.host().split.shares;
  EXPECT_NEAR(shares.reachable.value_or(0), 0.4, 0.01);
  EXPECT_NEAR(shares.garbage.value_or(0), 0.2, 0.01);
  EXPECT_NEAR(shares.kernels.value_or(0), 0.1, 0.01);
  EXPECT_NEAR(shares.free.value_or(0), 0.1, 0.01);
  EXPECT_NEAR(shares.rest, 0.2, 0.01);
  EXPECT_EQ(job.cause(), std::nullopt);
}

TEST(Shares, APartIsTheCauseOnlyIfItIsOverHalf) {
  EXPECT_EQ(RamJob{.walk = gains(6) + held(6)}.cause(), CauseKind::kUsersContainer);
  EXPECT_EQ(RamJob{.walk = gains(5) + held(5)}.cause(), std::nullopt);
  EXPECT_EQ(RamJob{.walk = gains(4) + held(4)}.cause(), CauseKind::kNative);
  EXPECT_EQ(RamJob{.walk = gains(8) + held(4) + held(4, "", "other")}.cause(), CauseKind::kUsersContainer);
  EXPECT_EQ(RamJob{.walk = gains(0, 6)}.cause(), CauseKind::kGarbage);
  EXPECT_EQ(RamJob{.walk = left(6, R"(op: "EagerPyFunc" is_kernel: true)")}.cause(),
            CauseKind::kKernelsOfPythonFunctions);
}

TEST(Shares, GarbageAndKernelsThatEachSeemToBeMostAreNoCause) {
  EXPECT_EQ(RamJob{.walk = gains(0, 6) + left(12, R"(op: "Mul" is_kernel: true)")}.cause(), std::nullopt);
  EXPECT_EQ(RamJob{.walk = gains(0, 8) + left(4, R"(op: "Mul" is_kernel: true)")}.cause(), CauseKind::kGarbage);
}

TEST(Shares, WhatOnlyChangesHandsIsNoGrowth) {
  EXPECT_EQ(RamJob{.walk = gains(0) + held(9)}.cause(), CauseKind::kNative);
  EXPECT_EQ(RamJob{.walk = gains(-9, 9)}.cause(), CauseKind::kNative);
}

TEST(Shares, WalksThatSawAnotherPaceExplainNothing) {
  RamJob job{.walk = gains(10) + held(10), .first_walk = 3};
  EXPECT_EQ(job.cause(), CauseKind::kUsersContainer);
  job.level = [](int64_t step) { return RamLevel{step + 9 * std::min<int64_t>(step, 13)}; };
  job.walk = gains(90) + held(90, "", "dataset");
  EXPECT_EQ(std::pair(job.host().verdict, job.cause()), std::pair(Verdict::kGrowing, std::optional<CauseKind>()));
}

TEST(Shares, UnderAnotherMallocTheRestHasNoName) {
  const RamJob job{.knows_malloc = false};
  EXPECT_EQ(job.cause(), std::nullopt);
  EXPECT_TRUE(has_warning(find_leaks(job.replay()).warnings, Anomaly::kOtherMalloc));
}

TEST(Shares, NativeMemoryHasTheLineThatLeavesAboutAsMuch) {
  const RamJob job{.walk = left(80, R"(source: "job.py:1")") + left(9, R"(source: "job.py:2")")};
  EXPECT_EQ(job.host().split.cause.value_or(Cause{}).source, "job.py:2");
  EXPECT_EQ(RamJob{.walk = left(80, R"(source: "job.py:1")")}.host().split.cause.value_or(Cause{}).source, "");
}

TEST(Shares, ALibrarysContainerHasTheRemedyOfWhatItKeeps) {
  const auto cause_of = [](std::string_view details, std::string_view path = "registry") {
    return RamJob{.walk = gains(9) + held(9, fmt::format("in_library: true {}", details), path)}.cause();
  };
  EXPECT_EQ(cause_of(""), CauseKind::kLibrarysContainer);
  EXPECT_EQ(cause_of(R"(graph_source: "job.py:1")"), CauseKind::kGrowingGraph);
  EXPECT_EQ(cause_of(R"(graph_source: "job.py:1" function: "f")"), CauseKind::kLibraryKeepsGraphs);
  EXPECT_EQ(cause_of("", "Graph._py_funcs_used_in_graph"), CauseKind::kLibraryKeepsPythonFunctions);
}

TEST(Shares, RetracingIsNoCauseOfGrowthThatIsMeasuredToBeSomethingElse) {
  const RamJob job{.walk = gains(0, 9),
                   .more = [](AgentJob& own, int step) { own.run(fmt::format("__inference_f_{}", step)); }};
  EXPECT_EQ(find_leaks(job.replay()).cause().value_or(Cause{}).kind, CauseKind::kGarbage);
}

TEST(FreeBytes, HaveTheRemedyOfTheArenaThatTheyAreIn) {
  const RamJob in_threads{[](int64_t step) { return RamLevel{step, step}; }};
  const RamJob in_main{[](int64_t step) { return RamLevel{step, step, step}; }};
  EXPECT_EQ(in_threads.cause(), CauseKind::kArenasOfThreads);
  EXPECT_EQ(in_main.cause(), CauseKind::kGapsInMainArena);
}

TEST(FreeBytes, AreNoCauseBesideAContainerThatGrowsWithThem) {
  const RamJob job{[](int64_t step) { return RamLevel{5 * step, 3 * step}; }, gains(20) + held(20)};
  EXPECT_EQ(std::pair(job.host().verdict, job.cause()), std::pair(Verdict::kGrowing, std::optional<CauseKind>()));
}

TEST(FreeBytes, GrowWhileTheirHighestLevelDoes) {
  const auto rising_until = [](int64_t last) {
    return RamJob{[last](int64_t step) {
      const Bytes level = 30 * (std::min(step, last) / 4) - (step % 8 == 7 ? 60 : 0);
      return RamLevel{level + 60, level + 60};
    }};
  };
  EXPECT_EQ(rising_until(40).host().verdict, Verdict::kGrowing);
  EXPECT_EQ(std::pair(rising_until(16).host().verdict, rising_until(16).cause()),
            std::pair(Verdict::kStable, std::optional(CauseKind::kArenasOfThreads)));
}

TEST(FreeBytes, AreJudgedWhateverStepsLackASample) {
  RamJob job{[](int64_t step) {
    return RamLevel{30 * (std::min<int64_t>(step, 16) / 4), 30 * (std::min<int64_t>(step, 16) / 4)};
  }};
  for (int missing = 0; missing < job.steps; ++missing) {
    job.has_sample = [missing](int step) { return step != missing; };
    EXPECT_EQ(job.host().verdict, Verdict::kStable) << missing;
  }
}

// A level job, in whose last step the recorder sees the RSS rise by 500 MiB.
RamJob with_last_rise(const std::vector<std::string>& later_facts, const std::string& buffer = "") {
  const auto more = [=](AgentJob& job, int step) {
    if (step == 0 && !buffer.empty()) job.log().fact(fmt::format("dataset_buffer {{ {} }}", buffer));
    if (step < 39) return;
    job.log().fact(fmt::format("rss_rise {{ resident_bytes: {} gain: {} }}", 700 * kMiB, 500 * kMiB));
    for (const std::string& fact : later_facts) job.log().fact(fact);
  };
  return {.level = [](int64_t) { return RamLevel{}; }, .more = more};
}

constexpr const char* kKilled = "process_end { killed: true by_sigkill: true }";

TEST(LastRise, CountsOnlyIfTheProcessWasKilledInIt) {
  const HostGrowth killed = with_last_rise({kKilled}).host();
  EXPECT_EQ(std::tuple(killed.verdict, killed.late_rise, killed.peak_rss),
            std::tuple(Verdict::kUndecided, 500 * kMiB, 700 * kMiB));
  EXPECT_EQ(with_last_rise({"process_end { }"}).host().verdict, Verdict::kStable);
  EXPECT_EQ(with_last_rise({"process_end { killed: true }"}).host().verdict, Verdict::kStable);
  EXPECT_EQ(with_last_rise({"rss_rise { gain: 0 }", kKilled}).host().verdict, Verdict::kStable);
}

TEST(LastRise, GivesWayToTheAgentsNextSample) {
  const HostGrowth host = with_last_rise({fmt::format("host_memory {{ peak_bytes: {} }}", 300 * kMiB), kKilled}).host();
  EXPECT_EQ(std::pair(host.verdict, host.peak_rss), std::pair(Verdict::kStable, 300 * kMiB));
}

TEST(LastRise, IsNoDatasetsBufferIfNoOpWasRunning) {
  EXPECT_EQ(with_last_rise({kKilled}, R"(source: "job.py:2")").host().buffer_source, std::nullopt);
}

TEST(LastRise, StandsBesideALeakIfItIsLarger) {
  for (const Bytes rate : {3, 20}) {
    RamJob job = with_last_rise({kKilled});
    job.level = [rate](int64_t step) { return RamLevel{rate * step}; };
    EXPECT_EQ(std::pair(job.host().verdict, job.host().last_rise.has_value()), std::pair(Verdict::kGrowing, rate == 3));
  }
}

RamJob jumps_at(const std::vector<int>& steps, Bytes size) {
  return {.level =
              [=](int64_t step) {
                return RamLevel{size * std::ranges::count_if(steps, [=](int at) { return at <= step; })};
              },
          .steps = 100};
}

TEST(Jumps, AreGrowthIfManyAddUp) {
  const HostGrowth many = jumps_at({5, 9, 24, 31, 63, 90}, 100).host();
  EXPECT_EQ(many.verdict, Verdict::kGrowing);
  EXPECT_NEAR(static_cast<double>(many.bytes_per_step().value_or(0)), 6.0 * kMiB, 0.5 * kMiB);
  EXPECT_EQ(jumps_at({5, 9, 14, 21, 23, 30}, 100).host().verdict, Verdict::kStable);
}

TEST(Jumps, AreGrowthIfAFewAreKeptInAContainer) {
  RamJob job = jumps_at({9, 24, 85}, 30);
  EXPECT_EQ(job.host().verdict, Verdict::kStable);
  job.walk = gains(30) + held(30);
  EXPECT_EQ(std::pair(job.host().verdict, job.host().held_by.value_or("")),
            std::pair(Verdict::kGrowing, std::string("kept")));
}

TEST(HostDoubts, ASteadyClimbAfterADeepDipIsNotCalledLevel) {
  EXPECT_TRUE(RamJob{[](int64_t step) { return RamLevel{step + (step == 5 ? 12 : 0)}; }}.host().is_in_doubt());
}

TEST(HostDoubts, ASmallClimbInAShortRunMayBeWarmUp) {
  const auto level = [](int64_t step) { return RamLevel{2 * step}; };
  EXPECT_EQ((RamJob{.level = level, .steps = 12}.host().excuse), HostExcuse::kWarmUp);
  const RamJob explained{.level = level, .walk = gains(20) + held(20), .first_walk = 1, .steps = 12};
  EXPECT_EQ(explained.host().verdict, Verdict::kGrowing);
}

TEST(HostDoubts, ADatasetsCacheMayBeFillingIfItHasRoom) {
  const auto verdict_with = [](std::string_view buffer) {
    const auto add = [=](AgentJob& job, int step) {
      if (step == 0) job.log().fact(fmt::format("dataset_buffer {{ {} }}", buffer));
    };
    return RamJob{.more = add}.host().verdict;
  };
  EXPECT_EQ(verdict_with("is_cache: true elements: 100 tensor_bytes: 1048576"), Verdict::kUndecided);
  EXPECT_EQ(verdict_with("is_cache: true elements: 100 tensor_bytes: 1024"), Verdict::kGrowing);
  EXPECT_EQ(verdict_with("elements: 100 tensor_bytes: 1048576"), Verdict::kGrowing);
}

TEST(HostDoubts, ABoundCountsOnlyIfItFits) {
  EXPECT_EQ(RamJob{.walk = gains(10) + held(10, "length: 30 capacity: 100")}.host().verdict, Verdict::kStable);
  EXPECT_EQ(RamJob{.walk = gains(10) + held(10, "length: 30 capacity: 9000")}.host().verdict, Verdict::kGrowing);
}

RuleStatus no_leaks(const RamJob& job, Budget budget = {}) {
  budget.no_leaks = true;
  return judge_rules(Session(job.replay()), budget).at(0).status();
}

TEST(NoLeaks, CoversTheHostUnlessAnotherOptionDoes) {
  const RamJob job{.walk = gains(10) + held(10, R"(source: "job.py:4")")};
  EXPECT_EQ(no_leaks(job), RuleStatus::kFailed);
  EXPECT_EQ(no_leaks({[](int64_t) { return RamLevel{}; }}), RuleStatus::kPassed);
  EXPECT_EQ(no_leaks(jumps_at({60, 85}, 100)), RuleStatus::kUndecided);
  Budget budget;
  budget.max_rss_growth = 2 * kMiB;
  EXPECT_EQ(no_leaks(job, budget), RuleStatus::kPassed);
}

TEST(NoLeaks, IgnoresGrowthOnlyIfNoOtherIsLeft) {
  const auto ignoring = [](const std::string& pattern, const std::string& holders) {
    Budget budget;
    budget.ignored.emplace_back(pattern);
    return no_leaks({.walk = gains(10) + holders}, budget);
  };
  EXPECT_EQ(ignoring("^kept$", held(10)), RuleStatus::kPassed);
  EXPECT_EQ(ignoring("job.py:4", held(10, R"(source: "job.py:4")")), RuleStatus::kPassed);
  EXPECT_EQ(ignoring("^other$", held(10)), RuleStatus::kFailed);
  EXPECT_EQ(ignoring("^kept$", held(6) + held(4, "", "other")), RuleStatus::kFailed);
  Budget budget;
  budget.ignored.emplace_back("kept");
  EXPECT_EQ(no_leaks({.walk = gains(6) + held(6)}, budget), RuleStatus::kFailed);
}

TEST(HostForecast, IsForTheMachinesRamBesideASmallLeakOnTheDevice) {
  const mlog::Run run = RamJob{.more = [](AgentJob& job, int) { job.keep("MatMul", "job.py:4"); }}.replay();
  const Leaks leaks = find_leaks(run);
  EXPECT_TRUE(leaks.host_leads());
  const LeakForecast forecast = forecast_leak(leaks, run, 16384 * kMiB).value_or(LeakForecast{});
  EXPECT_EQ(std::tuple(forecast.allocator.has_value(), forecast.limit, forecast.fails_at_step),
            std::tuple(false, std::optional(1024 * kMiB), std::optional<int64_t>(826)));
}

}  // namespace
}  // namespace mlog
