#include "tf/failure_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <tuple>

#include "base/error.h"
#include "tf/dtype.h"
#include "tf/failure_limits.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

Failure dump_for(Bytes request, std::string process = "") {
  Failure dump;
  dump.allocator = "GPU_0_bfc";
  dump.process = std::move(process);
  dump.request = Figure{request};
  return dump;
}

RaisedError xla_error(Bytes request) { return {.kind = ErrorKind::kXla, .request = Figure{request}}; }

void go_on_allocating(FailureLog& log, int64_t count) {
  log.on_records(std::vector(static_cast<size_t>(count), Record{.kind = RecordKind::kTraceAllocation}));
}

std::vector<LoggedFailure> settled(FailureLog& log, std::optional<int> exit_status = std::nullopt) {
  return log.settle(true, exit_status).failures;
}

TEST(FailureLog, ADumpAndItsErrorsAreOneFailure) {
  FailureLog log;
  log.add(dump_for(1024));
  EXPECT_FALSE(log.add(xla_error(1000)));
  EXPECT_FALSE(log.add(RaisedError{.kind = ErrorKind::kXla, .source = "job.py:3"}));
  const auto failures = settled(log);
  ASSERT_EQ(failures.size(), 1);
  EXPECT_EQ(failures[0].error.value().source, "job.py:3");
}

TEST(FailureLog, AnotherSizeProcessOrMemoryIsAnotherFailure) {
  RaisedError of_other_process = xla_error(1024);
  of_other_process.process = "1:";
  for (const RaisedError& error : {xla_error(2048), of_other_process, RaisedError{.kind = ErrorKind::kSlurmKill},
                                   RaisedError{.kind = ErrorKind::kHostAllocation}}) {
    FailureLog log;
    log.add(dump_for(1024, "0:"));
    EXPECT_TRUE(log.add(error));
    EXPECT_EQ(settled(log).size(), 2);
  }
}

TEST(FailureLog, AnExceptionMayBePastedAboveItsDump) {
  FailureLog log;
  log.add(xla_error(1000));
  EXPECT_FALSE(log.add(dump_for(1024)));
  EXPECT_TRUE(log.add(dump_for(1024)));
  const auto failures = settled(log);
  ASSERT_EQ(failures.size(), 2);
  EXPECT_TRUE(failures[0].error && failures[0].failure.request);
}

TEST(FailureLog, AnErrorWithoutASizeTellsOnlyOfAFailureThatIsNear) {
  for (const int64_t line : {kLinesOfOneFailure, kLinesOfOneFailure + 1}) {
    FailureLog log;
    log.add(dump_for(1024));
    EXPECT_EQ(log.add(RaisedError{.kind = ErrorKind::kCopy, .line = line}), line > kLinesOfOneFailure);
  }
}

TEST(FailureLog, AFailureIsOverWhenItsJobIsOrHasGoneOn) {
  RaisedError raised = xla_error(1024);
  raised.op = "MatMul";
  FailureLog log;
  log.add(xla_error(1024));
  go_on_allocating(log, kAllocationsOfAJobThatGoesOn);
  EXPECT_FALSE(log.add(raised));
  EXPECT_FALSE(log.add(raised));
  go_on_allocating(log, kAllocationsOfAJobThatGoesOn);
  EXPECT_TRUE(log.add(raised));
  log.begin_job();
  EXPECT_TRUE(log.add(raised));
}

TEST(FailureLog, TwoVictimsOrTwoStagesOfATpuAreTwoFailures) {
  FailureLog log;
  EXPECT_TRUE(log.add(RaisedError{.kind = ErrorKind::kKernelKill, .in_use = Figure{kMiB}}));
  EXPECT_TRUE(log.add(RaisedError{.kind = ErrorKind::kKernelKill, .in_use = Figure{2 * kMiB}}));
  EXPECT_TRUE(log.add(RaisedError{.kind = ErrorKind::kTpuCompiler}));
  EXPECT_TRUE(log.add(RaisedError{.kind = ErrorKind::kTpuBuffer}));
}

TEST(FailureLog, AKillLongAfterAFailureIsNoEchoOfIt) {
  const auto count = [](int64_t line) {
    FailureLog log;
    log.add(xla_error(1024));
    log.add(RaisedError{.kind = ErrorKind::kKilled, .line = line});
    return settled(log).size();
  };
  EXPECT_EQ(count(kLinesOfOneFailure), 1);
  EXPECT_EQ(count(kLinesOfOneFailure + 1), 2);
}

TEST(FailureLog, FailuresComeInTheOrderOfTheirLines) {
  FailureLog log;
  log.add(RaisedError{.process = "0:", .line = 9});
  log.add(RaisedError{.process = "1:", .line = 2});
  EXPECT_EQ(settled(log).at(0).failure.process, "1:");
}

TEST(FailureLog, ADumpWithAnErrorIsAFailureThoughTheJobGoesOn) {
  for (const bool is_raised : {false, true}) {
    FailureLog log;
    for (int64_t i = 0; i < kMostReassurances; ++i) log.add(MemoryWarning{});
    go_on_allocating(log, 1);
    log.add(dump_for(1024));
    if (is_raised) log.add(xla_error(1024));
    go_on_allocating(log, kAllocationsOfAJobThatGoesOn);
    EXPECT_EQ(settled(log).size(), is_raised ? 1 : 0);
  }
}

TEST(FailureLog, DoubtfulWordsCountOnlyIfTheJobEndsWithThem) {
  const auto count = [](int64_t allocations_after, std::optional<int> exit_status) {
    FailureLog log;
    log.add(RaisedError{.kind = ErrorKind::kUnknownWords});
    go_on_allocating(log, allocations_after);
    return settled(log, exit_status).size();
  };
  EXPECT_EQ(count(kAllocationsOfAJobThatGoesOn - 1, std::nullopt), 1);
  EXPECT_EQ(count(kAllocationsOfAJobThatGoesOn, std::nullopt), 0);
  EXPECT_EQ(count(0, 1), 1);
  EXPECT_EQ(count(0, 0), 0);
}

TEST(FailureLog, AKillThatIsToldThreeTimesIsSlurms) {
  FailureLog log;
  for (const ErrorKind kind : {ErrorKind::kKilled, ErrorKind::kKernelKill, ErrorKind::kSlurmKill}) {
    log.add(RaisedError{.kind = kind});
  }
  const auto failures = settled(log);
  ASSERT_EQ(failures.size(), 1);
  EXPECT_TRUE(failures[0].has_error(ErrorKind::kSlurmKill));
}

TEST(FailureLog, AFailureKnowsItsOwnProcessesWarningsAndItsDevicesLimit) {
  FailureLog log;
  log.add(AllocatorLimit{"GPU_0_bfc", 8 * kMiB});
  log.add(MemoryWarning{.kind = Shortage::kDriverRefused, .process = "0:"});
  log.add(MemoryWarning{.kind = Shortage::kLargeOnHost, .process = "1:"});
  log.add(dump_for(1024, "0:"));
  const LoggedFailure failure = settled(log).at(0);
  EXPECT_EQ(failure.limit_at_start, 8 * kMiB);
  EXPECT_THAT(failure.warned, testing::ElementsAre(testing::Key(Shortage::kDriverRefused)));
}

RaisedError driver_error(std::string quote, bool follows_output) {
  return {.kind = ErrorKind::kDriver, .quote = std::move(quote), .follows_output = follows_output};
}

TEST(SameFailure, ADriversErrorIsNewIfItsWordsDifferAndTheJobHasPrintedSince) {
  const RaisedError first = driver_error("failed: INTERNAL: no module 1: CUDA_ERROR_OUT_OF_MEMORY", false);
  const auto repeats = [&](const RaisedError& later) { return is_same_failure(mark_of(first), mark_of(later), {}); };
  EXPECT_TRUE(repeats(driver_error("ValueError: no module 1: CUDA_ERROR_OUT_OF_MEMORY", true)));
  EXPECT_TRUE(repeats(driver_error("ValueError: no module 2: CUDA_ERROR_OUT_OF_MEMORY", false)));
  EXPECT_FALSE(repeats(driver_error("ValueError: no module 2: CUDA_ERROR_OUT_OF_MEMORY", true)));
}

TEST(SameFailure, AWarningIsTheFailureOnlyIfTheSameRequestFailsSoonAfter) {
  const auto warnings_left = [](Bytes request, int64_t line) {
    FailureLog log;
    log.add(MemoryWarning{.allocator = "GPU_1_bfc", .bytes = 8 * kMiB, .tolerance = 5000});
    log.add(RaisedError{.kind = ErrorKind::kXla, .request = Figure{request}, .line = line});
    const FailureLog::Settled result = log.settle(false, 1);
    EXPECT_EQ(result.failures.at(0).failure.allocator.empty(), !result.shortages.empty());
    return count_memory_warnings(result.shortages);
  };
  EXPECT_EQ(warnings_left(8 * kMiB + 4000, kLinesOfOneFailure), 0);
  EXPECT_EQ(warnings_left(8 * kMiB + 6000, 1), 1);
  EXPECT_EQ(warnings_left(8 * kMiB, kLinesOfOneFailure + 1), 1);
}

TEST(SameFailure, AWarningCountsOnceWithTheOneThatRestatesIt) {
  const auto count = [](const std::vector<bool>& restate) {
    FailureLog log;
    for (const bool restates : restate)
      log.add(MemoryWarning{.kind = Shortage::kPinnedRefused, .bytes = kMiB, .restates = restates});
    return count_memory_warnings(log.settle(false, 0).shortages);
  };
  EXPECT_EQ(count({false, true, false, true}), 2);
  EXPECT_EQ(count({false, false}), 2);
  EXPECT_EQ(count({true, true}), 2);
}

TEST(FailureLog, KnowsHowTheRefusedSizesFell) {
  FailureLog log;
  for (const Bytes mib : {10, 9, 8, 20, 20, 18})
    log.add(MemoryWarning{.kind = Shortage::kDriverRefused, .bytes = mib * kMiB});
  const WarningTally tally = log.settle(false, 0).shortages.at(Shortage::kDriverRefused);
  EXPECT_EQ(std::tuple(tally.count, tally.smallest, tally.largest, tally.longest_fall),
            std::tuple(6, 8 * kMiB, 20 * kMiB, 3));
}

TEST(FailureLog, AnAbortIsAFailureOnlyAsAPoolGrowsThatTheDriverHadCutShort) {
  const auto is_failure = [](bool was_refused, RecordKind last, int signal) {
    FailureLog log;
    if (was_refused) log.add(MemoryWarning{.kind = Shortage::kDriverRefused});
    log.on_records(std::vector{Record{.kind = last}});
    return log.error_in({.signal = signal}).has_value();
  };
  EXPECT_TRUE(is_failure(true, RecordKind::kTraceRegion, SIGABRT));
  EXPECT_FALSE(is_failure(false, RecordKind::kTraceRegion, SIGABRT));
  EXPECT_FALSE(is_failure(true, RecordKind::kTraceAllocation, SIGABRT));
  EXPECT_FALSE(is_failure(true, RecordKind::kTraceRegion, SIGSEGV));
}

TEST(FailureLimits, EachHoldsUpToItsFigure) {
  EXPECT_NO_THROW(check_dump_rows(kMostDumpRows, 1));
  EXPECT_THROW(check_dump_rows(kMostDumpRows + 1, 1), FormatError);
  EXPECT_NO_THROW(check_message_count(kMostMessages, 1));
  EXPECT_THROW(check_message_count(kMostMessages + 1, 1), FormatError);
  EXPECT_NO_THROW(check_job_lines(kMostJobLines, 1));
  EXPECT_THROW(check_job_lines(kMostJobLines + 1, 1), FormatError);
  EXPECT_NO_THROW(check_failure_bytes(kMostFailureBytes));
  EXPECT_THROW(check_failure_bytes(kMostFailureBytes + 1), FormatError);
}

TEST(Activities, GoByWholeWordsOfAName) {
  EXPECT_EQ(activity_of_function("predict_function"), JobActivity::kPredicting);
  EXPECT_EQ(activity_of_function("jit_train_step"), JobActivity::kTrainingStep);
  EXPECT_EQ(activity_of_function("fit"), JobActivity::kTraining);
  for (const char* name : {"_infer_params", "eval_jaxpr", "constraint", "profit"})
    EXPECT_EQ(activity_of_function(name), JobActivity::kUnknown) << name;
  EXPECT_EQ(activity_of_file("/srv/train/run_inference.py"), JobActivity::kPredicting);
  EXPECT_EQ(activity_of_file("/srv/train/model.py"), JobActivity::kUnknown);
  EXPECT_EQ(activity_of_code("y = np.argmax(model.predict(x))"), JobActivity::kPredicting);
  EXPECT_EQ(activity_of_op("jit(f)/transpose(jvp(net))/dot_general"), JobActivity::kTrainingStep);
  EXPECT_EQ(activity_of_op("jit(f)/transpose"), JobActivity::kUnknown);
}

TEST(Frameworks, XlaBelongsToWhoeverBuiltIt) {
  EXPECT_EQ(framework_in_line("external/local_xla/xla/bfc_allocator.cc:482]"), Framework::kTensorFlow);
  EXPECT_EQ(framework_in_line("external/xla/xla/bfc_allocator.cc:482]"), Framework::kJax);
  EXPECT_EQ(framework_in_line("external/org_tensorflow/tensorflow/core/bfc_allocator.cc:4]"), Framework::kJax);
  EXPECT_EQ(framework_in_line("bfc_allocator.cc:482]"), Framework::kUnknown);
}

TEST(Frameworks, TellsTheUsersFilesFromTheLibraries) {
  for (const std::string_view path : {"train.py", "/srv/lib/net.py", R"(C:\work\keras_net.py)"}) {
    EXPECT_TRUE(is_users_file(path)) << path;
  }
  for (const std::string_view path : {"/env/site-packages/flax/core.py", "/usr/lib/python3.11/runpy.py",
                                      R"(C:\Anaconda3\Lib\threading.py)", "/tmp/__autograph_generated_filex1.py"}) {
    EXPECT_FALSE(is_users_file(path)) << path;
  }
}

std::optional<TensorGuess> guess_of(std::string_view op, const std::vector<int64_t>& shape) {
  return guess_tensor(op, shape);
}

TEST(TensorGuess, GoesByTheOpAndTheShape) {
  EXPECT_EQ(guess_of("_EagerConst", {}), TensorGuess::kWholeArray);
  EXPECT_EQ(guess_of("StatefulPartitionedCall", {}), TensorGuess::kCompiledStep);
  EXPECT_EQ(guess_of("StatelessRandomUniformV2", {9000, 512}), TensorGuess::kWeight);
  EXPECT_EQ(guess_of("adam/Square", {9000, 512}), TensorGuess::kOptimizerState);
  EXPECT_EQ(guess_of("model/conv2d/Conv2D", {32, 64, 256, 256}), TensorGuess::kFeatureMaps);
  EXPECT_EQ(guess_of("model/dense/MatMul", {32, 512}), std::nullopt);
}

TEST(TensorGuess, NeedsALongSequenceOrAWideVocabulary) {
  EXPECT_EQ(guess_of("model/attention/Softmax", {8, 256, 256}), TensorGuess::kAttentionScores);
  EXPECT_EQ(guess_of("model/attention/Softmax", {8, 255, 255}), std::nullopt);
  EXPECT_EQ(guess_of("model/dense/MatMul", {8, 512, 20'000}), TensorGuess::kLogits);
  EXPECT_EQ(guess_of("model/dense/MatMul", {8, 512, 19'999}), std::nullopt);
}

}  // namespace
}  // namespace mlog
