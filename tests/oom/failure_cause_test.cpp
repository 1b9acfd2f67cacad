#include <gtest/gtest.h>

#include "oom/diagnosis.h"
#include "session/session.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

// A dump of a GPU's pool whose limit is 1,000 MiB.
LoggedFailure pool_with(Bytes in_use_mib, Bytes request_mib) {
  LoggedFailure logged;
  logged.failure.allocator = "GPU_0_bfc";
  logged.failure.limit = Figure{1000 * kMiB};
  logged.failure.in_use = Figure{in_use_mib * kMiB};
  logged.failure.request = Figure{request_mib * kMiB};
  return logged;
}

LoggedFailure only_error(ErrorKind kind, Bytes request = kMiB) {
  return {.failure = {}, .error = RaisedError{.kind = kind, .request = Figure{request}}};
}

// It points into `logged`.
Diagnosis diagnosis_of(const LoggedFailure& logged, RunAtFailure run = {}) {
  return diagnose(logged, std::move(run), Names(), {});
}

FailureCause cause_for(const LoggedFailure& logged, RunAtFailure run = {}) {
  return diagnosis_of(logged, std::move(run)).cause();
}

RunAtFailure having_leaked(Bytes mib) {
  RunAtFailure run;
  run.leaked = mib * kMiB;
  return run;
}

TEST(FailureCause, FragmentationNeedsATenthOfTheLimitFree) {
  EXPECT_EQ(cause_for(pool_with(899, 50)), FailureCause::kFragmentation);
  EXPECT_EQ(cause_for(pool_with(901, 50)), FailureCause::kFull);
}

TEST(FailureCause, ARequestIsTooLargeIfMostOfThePoolWasFree) {
  EXPECT_EQ(cause_for(pool_with(499, 600)), FailureCause::kTooLarge);
  EXPECT_EQ(cause_for(pool_with(501, 600)), FailureCause::kFull);
}

TEST(FailureCause, ALeakMustHoldMoreThanWasMissing) {
  EXPECT_EQ(cause_for(pool_with(950, 100), having_leaked(51)), FailureCause::kLeak);
  EXPECT_EQ(cause_for(pool_with(950, 100), having_leaked(50)), FailureCause::kFull);
}

TEST(FailureCause, NoLeakExplainsARequestOverTheLimit) {
  EXPECT_EQ(cause_for(pool_with(950, 1001), having_leaked(950)), FailureCause::kTooLarge);
}

TEST(FailureCause, AJobThatDiesInItsFirstStepIsTooLarge) {
  RunAtFailure run;
  run.in_first_step = true;
  EXPECT_EQ(cause_for(pool_with(950, 100), run), FailureCause::kTooLarge);
}

TEST(FailureCause, TheDeviceIsTakenIfThePoolStaysATenthUnderItsLimit) {
  const auto with_pool_of = [](Bytes mib) {
    LoggedFailure logged = pool_with(mib, 10);
    logged.failure.pool = Figure{mib * kMiB};
    return cause_for(logged);
  };
  EXPECT_EQ(with_pool_of(899), FailureCause::kDeviceTaken);
  EXPECT_EQ(with_pool_of(901), FailureCause::kFull);
}

TEST(FailureCause, WithoutADumpItTakesThreeFallingRefusals) {
  const auto after_refusals = [](int64_t count) {
    LoggedFailure logged = only_error(ErrorKind::kKernel);
    logged.warned[Shortage::kDriverRefused] = {.count = 5, .last = {.bytes = 800 * kMiB}, .longest_fall = count};
    return cause_for(logged);
  };
  EXPECT_EQ(after_refusals(3), FailureCause::kDeviceTaken);
  EXPECT_EQ(after_refusals(2), FailureCause::kUnknown);
}

TEST(FailureCause, OrOneRefusalOfThisVeryRequest) {
  const auto cause = [](Bytes refused_mib, Bytes request_mib) {
    LoggedFailure logged = only_error(ErrorKind::kKernel, request_mib * kMiB);
    logged.warned[Shortage::kDriverRefused] = {1, refused_mib * kMiB, {.bytes = refused_mib * kMiB}};
    return cause_for(logged);
  };
  EXPECT_EQ(cause(100, 95), FailureCause::kDeviceTaken);
  EXPECT_EQ(cause(100, 80), FailureCause::kUnknown);
  EXPECT_EQ(cause(100, 120), FailureCause::kUnknown);
  EXPECT_EQ(cause(900'000, 900'000), FailureCause::kTooLarge);
}

TEST(FailureCause, ATpuWithLittleFreeIsFull) {
  const auto on_tpu = [](Bytes request_mib, Bytes free_mib) {
    LoggedFailure logged = only_error(ErrorKind::kTpuBuffer, request_mib * kMiB);
    logged.error.value().free = Figure{free_mib * kMiB};
    return logged;
  };
  EXPECT_EQ(cause_for(on_tpu(64, 1536)), FailureCause::kFragmentation);
  EXPECT_EQ(cause_for(on_tpu(64, 1535)), FailureCause::kFull);
  EXPECT_EQ(cause_for(on_tpu(2000, 2000)), FailureCause::kFull);
  EXPECT_EQ(diagnosis_of(on_tpu(2000, 2000)).verdict, FailureVerdict::kUnknown);
}

TEST(FailureCause, AWarningOverBudgetMustBeNearOrOfTheRequestsSize) {
  const auto cause = [](int64_t lines_later, Bytes request_mib) {
    LoggedFailure logged = only_error(ErrorKind::kXla, request_mib * kMiB);
    logged.failure.line = 1 + lines_later;
    logged.warned[Shortage::kOverBudget].last = {.bytes = 1000 * kMiB, .budget = 900 * kMiB, .line = 1};
    return cause_for(logged);
  };
  EXPECT_EQ(cause(50, 1), FailureCause::kTooLarge);
  EXPECT_EQ(cause(51, 500), FailureCause::kTooLarge);
  EXPECT_EQ(cause(51, 499), FailureCause::kUnknown);
}

TEST(FailureCause, AKillWithoutAReasonNeedsASign) {
  const auto climbing_to = [](Bytes mib, bool has_leaked) {
    RunAtFailure run;
    run.host_was_climbing = true;
    run.host_leaked = has_leaked;
    run.peak_rss = mib * kMiB;
    run.machine_memory = 1000 * kMiB;
    return cause_for(only_error(ErrorKind::kKilled), run);
  };
  EXPECT_EQ(cause_for(only_error(ErrorKind::kKilled)), FailureCause::kUnknown);
  EXPECT_EQ(climbing_to(499, false), FailureCause::kUnknown);
  EXPECT_EQ(climbing_to(500, false), FailureCause::kHostMemory);
  EXPECT_EQ(climbing_to(499, true), FailureCause::kHostMemory);
  RunAtFailure in_one_rise;
  in_one_rise.peak_rss = 499 * kMiB;
  in_one_rise.host_shot_up = true;
  EXPECT_EQ(cause_for(only_error(ErrorKind::kKilled), in_one_rise), FailureCause::kHostMemory);
}

TEST(Diagnosis, ARequestIsSmallBesideItsLimitOrBesideAnyDevice) {
  EXPECT_TRUE(diagnosis_of(pool_with(999, 9)).is_request_small());
  EXPECT_FALSE(diagnosis_of(pool_with(999, 10)).is_request_small());
  EXPECT_TRUE(diagnosis_of(only_error(ErrorKind::kXla, 15 * kMiB)).is_request_small());
  EXPECT_FALSE(diagnosis_of(only_error(ErrorKind::kXla, 16 * kMiB)).is_request_small());
}

TEST(FailureCause, NoDeviceHasOver288GibUnlessTheLogShowsMoreRoom) {
  constexpr Bytes kGib = 1024 * kMiB;
  EXPECT_EQ(cause_for(only_error(ErrorKind::kXla, 287 * kGib)), FailureCause::kUnknown);
  LoggedFailure logged = only_error(ErrorKind::kXla, 288 * kGib);
  EXPECT_EQ(cause_for(logged), FailureCause::kTooLarge);
  logged.error.value().clues.settings.unifies_memory = true;
  EXPECT_EQ(cause_for(logged), FailureCause::kUnknown);
  logged.error.value().clues = {};
  logged.limit_at_start = 400 * kGib;
  EXPECT_EQ(cause_for(logged), FailureCause::kUnknown);
}

TEST(Diagnosis, ResultsShareWhatThePartsHaveOverTheTotal) {
  const auto shared_mib = [](Bytes total_mib) {
    LoggedFailure logged = only_error(ErrorKind::kXla);
    logged.error.value().needs = {.total = Figure{total_mib * kMiB, kMiB},
                                  .arguments = Figure{100 * kMiB},
                                  .results = Figure{80 * kMiB},
                                  .temporaries = Figure{50 * kMiB},
                                  .constants = Figure{10 * kMiB},
                                  .shared = {}};
    return diagnosis_of(logged).shared_results / kMiB;
  };
  EXPECT_EQ(shared_mib(239), 0);
  EXPECT_EQ(shared_mib(200), 40);
  EXPECT_EQ(shared_mib(161), 80);
}

TEST(Diagnosis, ATracebacksFileHasTheNameThatTheRecordingGivesIt) {
  Names names;
  for (const char* source : {"net.py:3", "models/net.py:8", "rain.py:1"}) names.place({source, ""});
  const auto named = [&](const char* source) {
    LoggedFailure logged = only_error(ErrorKind::kKernel);
    logged.error.value().source = source;
    return diagnose(logged, {}, names, {}).source;
  };
  EXPECT_EQ(named("/srv/models/net.py:20"), "models/net.py:20");
  EXPECT_EQ(named("/srv/train.py:20"), "/srv/train.py:20");
}

TEST(Diagnosis, AProgramIsSmallAndItsPaddingLargeByShares) {
  const auto program_of = [](Bytes mib, Bytes padding_mib) {
    LoggedFailure logged = only_error(ErrorKind::kXla);
    logged.error.value().limit = Figure{1000 * kMiB};
    logged.error.value().needs.total = Figure{mib * kMiB};
    logged.error.value().buffers = {{.bytes = 100 * kMiB, .padding = padding_mib * kMiB}};
    return logged;
  };
  EXPECT_TRUE(diagnosis_of(program_of(249, 0)).is_program_small());
  EXPECT_FALSE(diagnosis_of(program_of(250, 0)).is_program_small());
  EXPECT_NE(diagnosis_of(program_of(500, 50)).mostly_padding(), nullptr);
  EXPECT_EQ(diagnosis_of(program_of(500, 49)).mostly_padding(), nullptr);
}

bool climbs_to_its_end(const std::vector<Bytes>& mib) {
  std::vector<HostSample> samples;
  samples.reserve(mib.size());
  for (const Bytes rss : mib) samples.push_back({.own = rss * kMiB});
  return was_climbing_at_end(samples);
}

TEST(HostClimb, IsLargeAndLastsToTheEnd) {
  EXPECT_TRUE(climbs_to_its_end({300, 332, 364, 396, 428}));
  EXPECT_FALSE(climbs_to_its_end({300, 331, 362, 393, 424}));
  EXPECT_FALSE(climbs_to_its_end({300, 300, 300, 900, 910}));
  EXPECT_FALSE(climbs_to_its_end({300, 900, 1500}));
}

// Keeps 1 KiB in each of so many steps, and fails in the next.
RunAtFailure failing_after(int steps, std::string_view allocator) {
  AgentJob job;
  const LoopId loop = job.loop();
  for (int step = 0; step < steps; ++step) job.iterate(loop).keep("Relu", "job.py:9");
  job.iterate(loop).run("MatMul").log().line(
      "OOM when allocating tensor with shape[8] and type float on "
      "/device:GPU:0 by allocator " +
      std::string(allocator));
  const Session session(job.replay());
  return failures_of(session).at(0).run;
}

TEST(RunAtFailure, CountsOnlyWhatLeakedOfTheMemoryThatRanOut) {
  EXPECT_EQ(failing_after(20, "GPU_0_bfc").leaked, 20 * kKiB);
  EXPECT_EQ(failing_after(20, "GPU_1_bfc").leaked, 0);
}

TEST(RunAtFailure, KnowsTheFirstStep) {
  EXPECT_TRUE(failing_after(0, "GPU_0_bfc").in_first_step);
  EXPECT_FALSE(failing_after(20, "GPU_0_bfc").in_first_step);
}

}  // namespace
}  // namespace mlog
