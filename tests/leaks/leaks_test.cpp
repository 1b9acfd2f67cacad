#include "leaks/leaks.h"

#include <gtest/gtest.h>

#include <functional>

#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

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
  EXPECT_EQ(leaks.sites.at(0).verdict(), Verdict::kUndecided);
  EXPECT_EQ(leaks.candidate_bytes, 700);
  EXPECT_EQ(leaks.leaked_bytes, std::nullopt);
}

TEST(Leaks, SoAreTheyIfNothingIsKept) {
  const auto run = keeping(7, 0, one_name).replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, std::nullopt);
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

TEST(Leaks, SoIsOneThatIsFreedAtExitIfItIsMoreThanTheStepsHeld) {
  for (const Bytes weights : {1'000, 100'000}) {
    LogBuilder log;
    log.in_step(-6).allocate("weights", 1, weights);
    for (int64_t id = 2; id <= 100; ++id) log.step(-1000 - id).allocate("train", id, 1000).free(id);
    for (int64_t id = 101; id <= 130; ++id) log.in_step(0).allocate("MatMul", id, 100);
    for (int64_t id = 101; id <= 130; ++id) log.free(id);
    const auto run = log.replay();
    EXPECT_EQ(all_leaks(run).leaked_bytes.has_value(), weights > 3000);
  }
}

TEST(Leaks, ARowIsDescribedByTheSizeThatHoldsTheMost) {
  LogBuilder log;
  for (int64_t step = 1; step <= 10; ++step) log.step(step).allocate("k", 2 * step - 1, 900).allocate("k", 2 * step, 8);
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).sites.at(0).typical().id, 19);
}

TEST(Leaks, UnnamedBuffersOfManySizesMakeOneRowWithoutTheWeights) {
  LogBuilder log;
  log.bfc("AllocateRaw gpu  512 0x1000");
  for (int step = 1; step <= 30; ++step)
    log.line("step").bfc("AllocateRaw gpu  " + std::to_string(256 * step) + " 0x" + std::to_string(step) + "00000");
  const auto run = log.replay({{.step_marker = Pattern("^step")}});
  const Leaks leaks = all_leaks(run);
  ASSERT_EQ(leaks.sites.size(), 2);
  EXPECT_EQ(leaks.sites[0].verdict(), Verdict::kGrowing);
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

// Names that have nothing in common.
std::string own_name(int64_t step) { return {static_cast<char>('a' + step % 26), static_cast<char>('a' + step / 26)}; }

TEST(Leaks, AThinnedHistoryKeepsItsRhythm) {
  const auto run = keeping(3000, 9000, one_name).replay();
  const Evidence evidence = all_leaks(run).sites.at(0).evidence;
  EXPECT_EQ(evidence.period, 1);
  EXPECT_EQ(evidence.since_step, 1);
}

TEST(Leaks, GrowthThatNoNameExplainsIsGroupedBySize) {
  const auto run = keeping(30, 99, own_name).replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.sites.at(0).grouped_by, GroupedBy::kSize);
  EXPECT_EQ(leaks.sites.at(0).bytes_per_step, 100);
  EXPECT_EQ(leaks.leaked_bytes, 3000);
}

TEST(Leaks, GrowthThatNothingElseExplainsIsTheAllocators) {
  LogBuilder log;
  for (int64_t step = 1; step <= 30; ++step) log.step(step).allocate(own_name(step), step, 1000 + 100 * step);
  const auto run = log.replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.sites.at(0).grouped_by, GroupedBy::kAllocator);
  EXPECT_EQ(leaks.leaked_bytes, leaks.candidate_bytes);
}

TEST(Leaks, KernelsThatEachRunOnceAreJudgedWithoutTheOthersNoise) {
  LogBuilder log;
  for (int64_t step = 1; step <= 30; ++step) {
    log.step(step).allocate(own_name(step), 2 * step - 1, 1000 + 100 * step);
    log.allocate("batch", 2 * step, kMiB * (1 + step * 37 % 11)).free(2 * step - 2);
  }
  const auto run = log.replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.sites.at(0).verdict(), Verdict::kGrowing);
  EXPECT_EQ(leaks.sites.at(0).buffers.size(), 30);
}

// In each step, `update` replaces one of forty variables.
LogBuilder handing_over(bool also_leaks) {
  LogBuilder log;
  log.step(1);
  for (int64_t id = 1; id <= 40; ++id) log.allocate("initial", id, 100);
  for (int64_t step = 2; step <= 30; ++step) {
    log.step(step).allocate("update", 40 + 3 * step, 100).free(step);
    if (also_leaks) log.allocate("kept", 41 + 3 * step, 100).allocate("kept", 42 + 3 * step, 100);
  }
  return log;
}

TEST(Leaks, ABufferThatReplacesAnotherOfItsSizeIsAHandOver) {
  const auto run = handing_over(false).replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.leaked_bytes, 0);
  EXPECT_EQ(leaks.sites.at(0).reason, Reason::kHandOver);
}

TEST(Leaks, ALeakDoesNotBackAHandOverOfTheSameSize) {
  const auto run = handing_over(true).replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, 29 * 200);
}

TEST(Leaks, SoIsOneThatReplacesOthersAndLeavesTheTotalWhereItWas) {
  LogBuilder log;
  log.step(1);
  for (int64_t id = 1; id <= 80; ++id) log.allocate("half", id, 500);
  for (int64_t step = 2; step <= 30; ++step) {
    log.step(step).allocate("joined", 80 + step, 1000).free(2 * step).free(2 * step + 1);
  }
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, 0);
}

TEST(Leaks, ASmallLeakDoesNotHideOneThatNoNameOrSizeExplains) {
  LogBuilder log;
  for (int64_t step = 1; step <= 30; ++step) {
    log.step(step).allocate(own_name(step), 2 * step - 1, 1000 + 100 * step).allocate("counter", 2 * step, 4);
  }
  const auto run = log.replay();
  const Leaks leaks = all_leaks(run);
  EXPECT_EQ(leaks.sites.size(), 2);
  EXPECT_EQ(leaks.leaked_bytes, leaks.candidate_bytes);
}

TEST(Leaks, ThirtyTwoUnnamedBuffersOfOneSizeAfterTheLastStepAreADoubt) {
  for (const int count : {31, 32}) {
    LogBuilder log;
    log.bfc("AllocateRaw gpu  9999999 0x10000000");
    for (int64_t id = 1; id <= 20; ++id) log.step(-1000 - id).allocate("train", id, kMiB).free(id);
    for (int page = 1; page <= count; ++page) log.bfc("AllocateRaw gpu  512 0x" + std::to_string(page) + "000");
    const auto run = log.replay();
    EXPECT_EQ(all_leaks(run).leaked_bytes.has_value(), count == 31);
  }
}

TEST(Leaks, StuckBuffersShowALeakUnderAPileThatIsClearedEachEpoch) {
  LogBuilder log;
  int64_t id = 0;
  for (int64_t step = 1; step <= 160; ++step) {
    log.step(step).allocate("k", ++id, 1000);
    if (step % 20 != 0) continue;
    for (int64_t old = id - 19; old <= id; ++old) log.free(old);
    log.allocate("k", ++id, 20);
  }
  const auto run = log.replay();
  const LeakSite site = all_leaks(run).sites.at(0);
  EXPECT_EQ(site.bytes_per_step, 1);
  EXPECT_EQ(site.evidence.period, 20);
}

// Beside the weights, one buffer more in each step from `first` to `last`.
Leaks leaks_in_steps(mlog::Run& run, Bytes weights, int64_t first, int64_t last) {
  LogBuilder log;
  log.step(1).allocate("weights", 1, weights);
  for (int64_t step = 2; step <= 100; ++step) {
    log.step(step);
    if (step >= first && step <= last) log.allocate("kept", step, 100);
  }
  run = log.replay();
  return all_leaks(run);
}

TEST(Leaks, ARiseThatStopsLateIsUndecidedAndOneThatStopsEarlyIsLevelFromThen) {
  mlog::Run run;
  EXPECT_EQ(leaks_in_steps(run, 1, 2, 91).sites.at(0).reason, Reason::kClimbs);
  EXPECT_EQ(leaks_in_steps(run, 1, 2, 85).sites.at(0).reason, Reason::kLateRise);
  EXPECT_EQ(leaks_in_steps(run, 1, 95, 100).sites.at(0).reason, Reason::kUnclearClimb);
  const Leaks early = leaks_in_steps(run, 1, 2, 40);
  EXPECT_EQ(early.leaked_bytes, 0);
  EXPECT_EQ(early.level_since_step, 41);
}

TEST(Leaks, OneLateRiseIsADoubtOnlyIfItIsATwentiethOfTheWhole) {
  mlog::Run run;
  EXPECT_EQ(leaks_in_steps(run, 1900, 70, 70).leaked_bytes, std::nullopt);
  EXPECT_EQ(leaks_in_steps(run, 1901, 70, 70).leaked_bytes, 0);
}

TEST(Leaks, ACacheThatFillsLateIsKnownByItsEvictions) {
  const auto run = keeping(50, 44, one_name).replay();
  EXPECT_EQ(all_leaks(run).leaked_bytes, 0);
}

TEST(Leaks, PaddingCountsInTheRateOnlyIfEveryBufferHasIt) {
  std::string text;
  for (int64_t step = 1; step <= 20; ++step) {
    std::string records = LogBuilder().step(step).allocate("kept", step, 4).text();
    const std::string allocated = step % 3 == 0 ? "allocated_bytes: 512 " : "allocated_bytes: 256 ";
    text += records.insert(records.find("allocator_name"), allocated);
  }
  const auto run = replay_bytes(text);
  EXPECT_EQ(all_leaks(run).sites.at(0).bytes_per_step, 256);
}

// An eager loop, all of whose results are freed at exit.
LogBuilder without_steps(int64_t rounds, int64_t kept) {
  LogBuilder log;
  log.in_step(0);
  for (int64_t round = 1; round <= rounds; ++round) {
    log.allocate("scratch", 2 * round - 1, 900).allocate("result", 2 * round, 100).free(2 * round - 1);
    if (round > kept) log.free(2 * (round - kept));
  }
  for (int64_t round = std::max<int64_t>(1, rounds - kept + 1); round <= rounds; ++round) log.free(2 * round);
  return log;
}

TEST(Leaks, ARunWithoutStepsIsJudgedOverItsAllocations) {
  const auto leaky = without_steps(1000, 1000).replay();
  const Leaks leaks = all_leaks(leaky);
  EXPECT_EQ(leaks.basis, Basis::kAllocations);
  EXPECT_EQ(leaks.sites.at(0).verdict(), Verdict::kGrowing);
  EXPECT_EQ(leaks.sites.at(0).bytes_per_step, std::nullopt);
  EXPECT_EQ(leaks.sites.at(0).evidence.period, std::nullopt);
  EXPECT_GE(leaks.leaked_bytes, 97'000);
  const auto bounded = without_steps(1000, 200).replay();
  EXPECT_EQ(all_leaks(bounded).leaked_bytes, 0);
}

TEST(Leaks, WithoutStepsALeakTakesFiveRises) {
  for (const int64_t rises : {4, 5}) {
    LogBuilder log;
    log.in_step(0);
    for (int64_t id = 1; id <= 200 * rises + 100; ++id) {
      log.allocate(id % 200 == 0 ? "kept" : "scratch", id, 100);
      if (id % 200 != 0) log.free(id);
    }
    const auto run = log.replay();
    EXPECT_EQ(all_leaks(run).leaked_bytes > 0, rises == 5);
  }
}

TEST(Leaks, WithoutStepsALatePileOfNamedBuffersIsOnlyADoubt) {
  LogBuilder log = without_steps(1000, 1);
  for (int64_t id = 2001; id <= 2600; ++id) log.allocate("constant", id, 100);
  const auto run = log.replay();
  EXPECT_EQ(all_leaks(run).sites.at(0).reason, Reason::kUnclearClimb);
}

TEST(Leaks, ARunWithoutStepsNeedsSomeAllocations) {
  EXPECT_EQ(without_steps(16, 99).replay().steps.basis(), Basis::kNone);
  EXPECT_EQ(without_steps(17, 99).replay().steps.basis(), Basis::kAllocations);
}

}  // namespace
}  // namespace mlog
