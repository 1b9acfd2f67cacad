// Leaks in programs of more than one loop, and the piles that the job itself explains.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "check/rules.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

using Kept = std::vector<AgentJob::Tensor>;
using Body = std::function<void()>;

void run_rounds(AgentJob& job, LoopId loop, int times, const Body& body) {
  for (int i = 0; i < times; ++i) {
    job.iterate(loop);
    body();
  }
}

// "job.py:2 1048576 65536": its loop, and its rate by iteration and by step.
std::string first_leak(const AgentJob& job) {
  const mlog::Run run = job.replay();
  const Leaks leaks = all_leaks(run);
  if (leaks.leaked_bytes.value_or(0) == 0) return leaks.doubt ? "undecided" : "none";
  const LeakSite& site = leaks.sites.front();
  return fmt::format("{} {} {}", run.steps.phases[site.loop].source, site.bytes_per_iteration.value_or(0),
                     site.bytes_per_step.value_or(0));
}

// Loop 1 goes over epochs of 16 steps, and 3 over 4 batches of validation.
AgentJob epochs(int count, const std::function<void(AgentJob&, LoopId)>& in_loop) {
  AgentJob job;
  const LoopId batches = job.loop(job.loop());
  const LoopId validation = job.loop(1);
  run_rounds(job, 1, count, [&] {
    run_rounds(job, batches, 16, [&] { in_loop(job.train(), batches); });
    run_rounds(job, validation, 4, [&] { in_loop(job.run("Relu"), validation); });
    in_loop(job.go_on_in(1).run("Mean"), 1);
  });
  return job;
}

std::string leak_in_loop(LoopId leaking, int count, bool has_holder = true) {
  Kept kept;
  AgentJob job = epochs(count, [&](AgentJob& own, LoopId loop) {
    if (loop == leaking) kept.push_back(own.keep("MatMul", "job.py:9", kMiB));
  });
  if (has_holder) job.holder(1, "kept", kept);
  return first_leak(job);
}

TEST(ByLoop, ALeakHasTheLoopThatItGrowsWithAndThatLoopsRate) {
  EXPECT_EQ(leak_in_loop(1, 4), "job.py:1 1048576 65536");
  EXPECT_EQ(leak_in_loop(2, 4), "job.py:2 1048576 1048576");
  EXPECT_EQ(leak_in_loop(3, 4), "job.py:3 1048576 262144");
  EXPECT_EQ(leak_in_loop(3, 2), "job.py:3 1048576 262144");
}

TEST(ByLoop, ThreeEpochsAreEnoughAndTwoAreNot) {
  EXPECT_EQ(leak_in_loop(1, 3), "job.py:1 1048576 65536");
  EXPECT_EQ(leak_in_loop(1, 2), "none");
}

TEST(ByLoop, ThreeEqualRisesTakeOneHolder) {
  const auto leak_with = [](const std::function<void(AgentJob&, const Kept&)>& scan) {
    AgentJob job;
    Kept kept;
    run_rounds(job, job.loop(), 3, [&] { kept.push_back(job.train().keep("MatMul", "job.py:9", kMiB)); });
    scan(job, kept);
    return first_leak(job);
  };
  EXPECT_EQ(leak_with([](AgentJob& job, const Kept& kept) { job.holder(1, "kept", kept); }),
            "job.py:1 1048576 1048576");
  EXPECT_EQ(leak_with([](AgentJob& job, const Kept& kept) { job.holder(1, "last", {kept.back()}); }), "undecided");
}

TEST(ByLoop, AListThatIsTrimmedOrClearedIsNoLeak) {
  const auto keeping = [](LoopId leaking, size_t most, bool clears) {
    Kept kept;
    AgentJob job = epochs(9, [&](AgentJob& own, LoopId loop) {
      if (loop != leaking) return;
      const size_t left = clears && kept.size() == most ? 0 : most - 1;
      while (kept.size() > left) {
        own.release(kept.front());
        kept.erase(kept.begin());
      }
      kept.push_back(own.keep("MatMul", "job.py:9", kMiB));
    });
    return first_leak(job.holder(1, "kept", kept));
  };
  EXPECT_EQ(keeping(1, 4, false), "none");
  EXPECT_EQ(keeping(2, 16, true), "none");
  EXPECT_EQ(keeping(2, 25, true), "none");
}

TEST(ByLoop, APileIsOneRowAlsoIfItsHolderWasLastSeenEarly) {
  Kept kept;
  AgentJob job = epochs(3, [&](AgentJob& own, LoopId loop) {
    if (loop != 3) return;
    kept.push_back(own.keep("MatMul", "job.py:9", kMiB));
    if (kept.size() == 7) own.holder(1, "seen", kept);
  });
  const mlog::Run run = job.replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict), 1);
  EXPECT_EQ(leaks.sites.front().held_by, "seen");
}

TEST(ByLoop, AListOfModelsHoldsWhatEachFoldLeaves) {
  AgentJob job = epochs(5, [](AgentJob& own, LoopId loop) {
    if (loop == 1) own.keep("Fill", "job.py:9", kMiB);
  });
  const mlog::Run run = job.holder(1, "models", {}, 0, "models: 5").replay();
  EXPECT_EQ(all_leaks(run).sites.front().held_by, "models");
}

TEST(ByLoop, WhatABatchMakesAndOnlyAnEpochKeepsGrowsWithTheEpochs) {
  Kept kept;
  std::optional<AgentJob::Tensor> last;
  AgentJob job = epochs(5, [&](AgentJob& own, LoopId loop) {
    if (loop == 1) kept.push_back(std::exchange(last, {}).value());
    if (loop != 2) return;
    if (last) own.release(*last);
    last = own.keep("MatMul", "job.py:9", kMiB);
  });
  EXPECT_EQ(first_leak(job.holder(1, "kept", kept)), "job.py:1 1048576 65536");
}

struct Keeping {
  int epochs = 1;
  int steps_for_each = 1;     // Of the 20 in an epoch.
  Bytes growth = 0;           // Of the kept buffer, from step to step.
  std::optional<int> best{};  // The step whose whole state is kept.
};

// Each step replaces a state of three buffers, and the first, of 1 MiB, may be kept. Gives the MiB leaked and the rate.
std::string leak_of_state(const Keeping& keeping) {
  AgentJob job;
  const LoopId batches = job.loop(job.loop());
  Kept kept;
  Kept replaced;
  int step = 0;
  run_rounds(job, 1, keeping.epochs, [&] {
    run_rounds(job, batches, 20, [&] {
      job.train();
      Kept state;
      for (const Bytes bytes : {4 * kMiB, kMiB + step * keeping.growth, kMiB / 2}) {
        state.push_back(job.keep("Step", "job.py:9", bytes));
      }
      job.run("Mean");
      if (++step % keeping.steps_for_each == 0) {
        kept.push_back(state[1]);
        state.erase(state.begin() + 1);
      }
      if (step == keeping.best) state.clear();
      for (const AgentJob::Tensor& old : std::exchange(replaced, state)) job.release(old);
    });
    job.go_on_in(1).run("Mean");
  });
  const mlog::Run run = job.holder(1, "kept", kept).replay();
  return fmt::format("{} {}", static_cast<double>(all_leaks(run).leaked_bytes.value_or(0)) / kMiB, first_leak(job));
}

TEST(ByLoop, TheStateThatALeakingOpAlsoMakesIsNoPartOfTheLeak) {
  EXPECT_EQ(leak_of_state({}), "20 job.py:2 1048576 1048576");
  EXPECT_EQ(leak_of_state({.best = 7}), "20 job.py:2 1048576 1048576");
  EXPECT_EQ(leak_of_state({.epochs = 6, .steps_for_each = 20}), "6 job.py:1 1048576 52429");
  EXPECT_EQ(leak_of_state({.epochs = 3, .steps_for_each = 20}), "3 job.py:1 1048576 52429");
}

TEST(ByLoop, ALeakOfEverNewSizesKeepsItsLastBuffers) { EXPECT_GE(std::stod(leak_of_state({.growth = kMiB})), 210); }

TEST(ByLoop, ASecondTrainingMayHoldMoreThanTheFirst) {
  AgentJob job;
  run_rounds(job, job.loop(kNoLoop, "TRAIN"), 30, [&] { job.run("Step"); });
  for (int slot = 0; slot < 6; ++slot) job.go_on_in(kNoLoop).keep("Fill", "job.py:5", kMiB);
  run_rounds(job, job.loop(kNoLoop, "TRAIN"), 10, [&] { job.run("Step"); });
  EXPECT_EQ(first_leak(job), "none");
}

TEST(ByLoop, LeaksOfPhasesThatFollowOneAnotherDoNotAddUp) {
  AgentJob job;
  for (const char* line : {"job.py:8", "job.py:9"})
    run_rounds(job, job.loop(), 20, [&] { job.train().keep("MatMul", line, kMiB); });
  Budget budget;
  budget.max_leak_per_step = kMiB;
  EXPECT_EQ(judge_rules(Session(job.replay()), budget).at(0).actual, kMiB);
}

TEST(Excuses, DataThatIsMadeBeforeTrainingIsNoLeakAndTheSameLoopAloneIs) {
  AgentJob job;
  run_rounds(job, job.loop(), 20, [&] { job.keep("Mul", "job.py:4", kMiB); });
  EXPECT_EQ(first_leak(job), "job.py:1 1048576 1048576");
  run_rounds(job, job.loop(), 20, [&] { job.train(); });
  EXPECT_EQ(first_leak(job), "none");
}

TEST(Excuses, ResultsThatAreGatheredMustBeJoinedOrLetGoBeforeTheEnd) {
  AgentJob job;
  Kept kept;
  run_rounds(job, job.loop(), 20, [&] { job.train(); });
  run_rounds(job, job.loop(), 20, [&] { kept.push_back(job.keep("Relu", "job.py:9", kMiB)); });
  job.holder(1, "outputs", kept).go_on_in(kNoLoop).run("Mean");
  EXPECT_EQ(first_leak(job), "job.py:2 1048576 1048576");
  AgentJob joins = job;
  joins.keep("ConcatV2", "job.py:10", 20 * kMiB);
  EXPECT_EQ(first_leak(joins), "none");
  for (const AgentJob::Tensor& tensor : kept) job.release(tensor);
  EXPECT_EQ(first_leak(job), "job.py:2 1048576 1048576");
  EXPECT_EQ(first_leak(job.run("Sum")), "none");
}

std::pair<Verdict, std::optional<Bytes>> verdict_and_bound(const AgentJob& job) {
  const mlog::Run run = job.replay();
  const LeakSite site = all_leaks(run).sites.at(0);
  return {site.verdict(), site.bound};
}

TEST(Excuses, AContainersBoundMustFitInThePool) {
  const auto with_capacity = [](int capacity) {
    AgentJob job;
    job.log().fact(R"(allocator_limit { allocator_name: "GPU_0_bfc" bytes: 1073741824 })");
    Kept kept;
    run_rounds(job, job.loop(), 20, [&] { kept.push_back(job.keep("Mul", "job.py:4", kMiB)); });
    return verdict_and_bound(job.holder(1, "recent", kept, 0, fmt::format("length: 20 capacity: {}", capacity)));
  };
  EXPECT_EQ(with_capacity(100), std::pair(Verdict::kStable, std::optional(100 * kMiB)));
  EXPECT_EQ(with_capacity(2000), std::pair(Verdict::kGrowing, std::optional(2000 * kMiB)));
}

TEST(Excuses, AContainersBoundDoesNotHoldForAListInsideIt) {
  AgentJob job;
  Kept kept;
  run_rounds(job, job.loop(), 20, [&] {
    kept.push_back(job.keep("Mul", "job.py:4", kMiB));
    if (kept.size() % 10 == 0) job.holder(static_cast<int>(kept.size()), "runs", kept, 0, "length: 1 capacity: 3");
  });
  EXPECT_EQ(verdict_and_bound(job), std::pair(Verdict::kGrowing, std::optional<Bytes>()));
}

TEST(Excuses, ADatasetsCacheEndsWithItsDataset) {
  const auto with_dataset = [](std::string_view fields) {
    AgentJob job;
    job.log().fact(fmt::format("dataset_buffer {{ {} }}", fields));
    run_rounds(job, job.loop(), 32, [&] {
      job.begin("IteratorGetNext", "job.py:5").end().log().in_thread(AgentJob::kMainThread + 1);
      job.allocate_in("Unknown", -6, kMiB);
      job.train();
    });
    return verdict_and_bound(job);
  };
  EXPECT_EQ(with_dataset("elements: 50 tensor_bytes: 1048576"), std::pair(Verdict::kStable, std::optional(50 * kMiB)));
  EXPECT_EQ(with_dataset("tensor_bytes: 1048576").first, Verdict::kUndecided);
  EXPECT_EQ(with_dataset("elements: 4 tensor_bytes: 1048576").first, Verdict::kGrowing);
  EXPECT_EQ(with_dataset("elements: 50 tensor_bytes: 512").first, Verdict::kGrowing);
}

TEST(Excuses, AFewBatchesBesideAShuffleBufferAreNoLeakInARunWithoutSteps) {
  const auto verdict_with = [](int batches) {
    constexpr int kLabels = 800;
    AgentJob job;
    job.log().fact("dataset_buffer { elements: 1024 tensor_bytes: 80 }");
    job.begin("IteratorGetNext", "job.py:5").end().log().in_thread(AgentJob::kMainThread + 1);
    for (int label = 1; label <= kLabels; ++label) {
      job.allocate_in("Unknown", -6, 80);
      if (label % (kLabels / batches) == 0) job.allocate_in("Unknown", -6, 100 * kKiB);
    }
    return verdict_and_bound(job).first;
  };
  EXPECT_EQ(verdict_with(2), Verdict::kStable);
  EXPECT_EQ(verdict_with(40), Verdict::kGrowing);
}

TEST(Excuses, KeysAndValuesGetLongerTogetherAndOneHistoryAloneIsALeak) {
  const auto verdict_on = [](size_t buffers) {
    AgentJob job;
    job.log().fact(R"(capture_start { command: "python" })");
    std::vector<std::optional<AgentJob::Tensor>> caches(buffers);
    Bytes size = 0;
    run_rounds(job, job.loop(), 30, [&] {
      size += 64 * kKiB;
      for (size_t i = 0; i < buffers; ++i) {
        const AgentJob::Tensor longer = job.keep("ConcatV2", fmt::format("job.py:{}", 4 + i), size);
        if (const auto shorter = std::exchange(caches[i], longer)) job.release(*shorter);
      }
    });
    job.log().fact("capture_end { }");
    return verdict_and_bound(job).first;
  };
  EXPECT_EQ(verdict_on(2), Verdict::kStable);
  EXPECT_EQ(verdict_on(1), Verdict::kGrowing);
}

TEST(Excuses, AFewBytesAStepAreBookkeepingUnlessAVariableKeepsThem) {
  AgentJob job;
  Kept kept;
  run_rounds(job, job.loop(), 40, [&] { kept.push_back(job.train().keep("Const", "job.py:4", 4)); });
  EXPECT_EQ(first_leak(job), "none");
  EXPECT_EQ(verdict_and_bound(job.holder(1, "losses", kept)).first, Verdict::kGrowing);
}

TEST(Excuses, ALargeBufferThatEachRoundReplacesMakesNoLeakOfBookkeeping) {
  AgentJob job;
  std::optional<AgentJob::Tensor> table;
  run_rounds(job, job.loop(), 40, [&] {
    job.train().keep("Const", "job.py:4", 4);
    if (const auto old = std::exchange(table, job.keep("Const", "job.py:4", 16000))) job.release(*old);
  });
  EXPECT_EQ(first_leak(job), "none");
}

TEST(Excuses, AFigureForEachEpochIsNoLeak) {
  Kept kept;
  AgentJob job = epochs(10, [&](AgentJob& own, LoopId loop) {
    if (loop == 1) kept.push_back(own.keep("Mean", "job.py:9", 4));
  });
  EXPECT_EQ(first_leak(job.holder(1, "losses", kept)), "none");
}

HostGrowth host_with_arrays(Bytes leak_each_step) {
  AgentJob job;
  int step = 0;
  run_rounds(job, job.loop(), 64, [&] {
    ++step;
    job.rss(200 * kMiB + step * (kMiB + leak_each_step)).train();
    if (step % 32 != 0) return;
    job.holder(step, "ring", {}, 100 * kMiB, fmt::format("untouched_bytes: {}", (100 - step) * kMiB));
    job.holder(step, "frames", {}, step * leak_each_step);
  });
  const mlog::Run run = job.replay();
  return judge_host(run.agent, run.steps).value_or(HostGrowth{});
}

TEST(Excuses, AnArrayThatIsBeingFilledInHasABoundAndHidesNoLeak) {
  EXPECT_EQ(std::pair(host_with_arrays(0).verdict, host_with_arrays(0).bound),
            std::pair(Verdict::kStable, std::optional(100 * kMiB)));
  const HostGrowth beside = host_with_arrays(128 * kKiB);
  EXPECT_EQ(std::pair(beside.verdict, beside.held_by.value_or("")),
            std::pair(Verdict::kGrowing, std::string("frames")));
}

TEST(ByLoop, ArraysThatEachOfAFewEpochsKeepsAreALeak) {
  int epoch = 0;
  const AgentJob job = epochs(4, [&](AgentJob& own, LoopId loop) {
    if (loop == 2) own.rss(200 * kMiB + kMiB * 8 * epoch);
    if (loop == 1) ++epoch;
    if (loop == 1 && epoch > 1) own.iterate(3).holder(epoch, "predictions", {}, kMiB * 8 * (epoch - 1)).run("Relu");
  });
  const mlog::Run run = job.replay();
  const HostGrowth host = judge_host(run.agent, run.steps).value_or(HostGrowth{});
  EXPECT_EQ(std::pair(host.verdict, host.bytes_per_iteration), std::pair(Verdict::kGrowing, std::optional(8 * kMiB)));
}

std::vector<RuleStatus> statuses_with(std::string_view fact, CaptureEnd end, bool trains = true) {
  AgentJob job;
  job.log().fact(std::string(fact));
  run_rounds(job, job.loop(), 20, [&] { job.rss(200 * kMiB).run("Relu", kKiB, trains ? "gradient: true" : ""); });
  mlog::Run run = job.replay();
  run.capture = {{}, end};
  Budget budget;
  budget.max_peaks = {{std::nullopt, kMiB}};
  budget.no_leaks = true;
  budget.max_rss = 300 * kMiB;
  std::vector<RuleStatus> statuses;
  for (const RuleResult& result : judge_rules(Session(run), budget)) statuses.push_back(result.status());
  return statuses;
}

TEST(Gates, ARulePassesOnlyIfAllThatItCoversWasSeen) {
  using enum RuleStatus;
  const std::string_view nothing = "batch { size: 1 }";
  EXPECT_EQ(statuses_with(nothing, {.stopped_after_steps = 20}), (std::vector{kPassed, kPassed, kPassed}));
  EXPECT_EQ(statuses_with(nothing, {.stopped_after_steps = 20}, false),
            (std::vector{kUndecided, kUndecided, kUndecided}));
  EXPECT_EQ(statuses_with(nothing, {.lost_workers = 1}), (std::vector{kUndecided, kUndecided, kUndecided}));
  EXPECT_EQ(statuses_with(nothing, {.peak_rss = 900 * kMiB}), (std::vector{kPassed, kPassed, kFailed}));
  EXPECT_EQ(statuses_with(R"(hook_failure { hook: "host memory" })", {}),
            (std::vector{kPassed, kUndecided, kUndecided}));
  EXPECT_EQ(statuses_with(R"(hook_failure { hook: "eager ops" })", {}), (std::vector{kPassed, kUndecided, kPassed}));
  EXPECT_EQ(statuses_with(R"(hook_failure { hook: "batch sizes" })", {}), (std::vector{kPassed, kPassed, kPassed}));
}

TEST(Gates, AKnownLeakIsNamedByItsKernelItsLineOrItsVariable) {
  AgentJob job;
  Kept kept;
  run_rounds(job, job.loop(), 20, [&] { kept.push_back(job.train().keep("MatMul", "job.py:4", kMiB)); });
  const auto status_with = [run = job.holder(1, "history", kept).replay()](const std::string& pattern) {
    Budget budget;
    budget.no_leaks = true;
    budget.ignored.emplace_back(pattern);
    return judge_rules(Session(run), budget).at(0).status();
  };
  for (const char* known : {"MatMul", "job.py:4$", "^history$"}) EXPECT_EQ(status_with(known), RuleStatus::kPassed);
  EXPECT_EQ(status_with("job.py:5"), RuleStatus::kFailed);
}

// Its array of 4 MiB is copied or borrowed, and one step may ask for more than the others' 10 MiB.
mlog::Run run_with_luck(bool copies_array, Bytes more_in_one_step, Bytes array = 4 * kMiB) {
  AgentJob job("bfc_cpu_allocator_for_gpu");
  if (copies_array) job.keep("Const", "job.py:1", array);
  job.log().fact(fmt::format("python_data {{ more_bytes: {} }}", array));
  int step = 0;
  run_rounds(job, job.loop(), 20, [&] { job.train(10 * kMiB + (++step == 13 ? more_in_one_step : 0)); });
  return job.replay();
}

TEST(Baseline, ComparesWhatRepeatsAndCatchesARiseInOneStep) {
  const auto status = [](const mlog::Run& before, const mlog::Run& after) {
    Budget budget;
    budget.max_increase.percent = 5;
    budget.baseline = std::get<Baseline>(peaks_as_baseline(Session(before), budget));
    return judge_rules(Session(after), budget).at(0).status();
  };
  EXPECT_EQ(status(run_with_luck(false, 0), run_with_luck(true, 0)), RuleStatus::kPassed);
  EXPECT_EQ(status(run_with_luck(true, 0), run_with_luck(false, 1400 * kKiB)), RuleStatus::kFailed);
  EXPECT_EQ(status(run_with_luck(true, 0), run_with_luck(false, 0, 6 * kMiB)), RuleStatus::kFailed);
}

}  // namespace
}  // namespace mlog
