#include "formats/failure/failure_text.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "formats/failure/text_form.h"
#include "support/collector.h"

namespace mlog {
namespace {

std::vector<Notice> notices_in(const std::vector<std::string>& lines) {
  Collector found;
  FailureText forms(found);
  int64_t number = 0;
  for (const std::string& line : lines) forms.add_line(line, ++number, has_failure_landmark(line));
  forms.finish();
  return found.notices;
}

RaisedError last_error_in(const std::vector<std::string>& lines) {
  const std::vector<Notice> notices = notices_in(lines);
  return std::get<RaisedError>(notices.at(notices.size() - 1));
}

std::string ran_out(const std::string& prefix = "") {
  return prefix + "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.0KiB";
}

TEST(TextForms, AnErrorFollowsTheDumpThatItInterrupts) {
  const auto notices =
      notices_in({ran_out(), "InUse at 100 of size 512 next 1", "Out of memory while trying to allocate 1024 bytes.",
                  "Free  at 300 of size 256 next 2"});
  ASSERT_EQ(notices.size(), 2);
  EXPECT_EQ(std::get<Failure>(notices[0]).chunks.size(), 2);
  EXPECT_EQ(std::get<RaisedError>(notices[1]).request.value().bytes, 1024);
}

TEST(TextForms, InterleavedRanksKeepTheirOwnLines) {
  const auto notices = notices_in(
      {ran_out("0: "), ran_out("1: "), "0: InUse at 100 of size 512 next 1", "1: InUse at 100 of size 768 next 1"});
  ASSERT_EQ(notices.size(), 2);
  EXPECT_EQ(std::get<Failure>(notices[0]).chunks.at(0).size, 512);
  EXPECT_EQ(std::get<Failure>(notices[1]).chunks.at(0).size, 768);
}

TEST(TextForms, RisingNumbersAreOfLinesAndNotOfRanks) {
  const auto notices =
      notices_in({ran_out("7: "), "8: InUse at 100 of size 512 next 1", "9: InUse at 300 of size 768 next 2"});
  ASSERT_EQ(notices.size(), 1);
  EXPECT_EQ(std::get<Failure>(notices[0]).chunks.size(), 2);
  EXPECT_EQ(std::get<Failure>(notices[0]).process, "");
}

TEST(TextForms, AMessageGoesOnBehindALoggersPrefix) {
  const RaisedError error = last_error_in(
      {"10:15:08 - launcher - OOM when allocating tensor with", "10:15:09 - launcher - shape[4,8] and type float"});
  EXPECT_THAT(error.shape, testing::Optional(testing::ElementsAre(4, 8)));
}

TEST(TextForms, AMessageDoesNotGoOnInAnotherProcessesLine) {
  const RaisedError error =
      last_error_in({"[rank0]: OOM when allocating tensor with", "[rank1]: shape[4,8] and type float"});
  EXPECT_FALSE(error.shape);
}

TEST(TextForms, AnErrorTakesOnlyAnOpThatIsNear) {
  const auto op_after = [](int64_t gap) {
    std::vector<std::string> lines(static_cast<size_t>(gap), "loss: 0.4");
    lines.front() = "OOM when allocating tensor with shape[4,8] and type float";
    lines.emplace_back("  [[{{node model/MatMul}}]]");
    return last_error_in(lines).op;
  };
  EXPECT_EQ(op_after(1), "model/MatMul");
  EXPECT_EQ(op_after(kLinesWithinError + 1), "");
}

TEST(TextForms, TheSourceIsTheUsersLastFrame) {
  const RaisedError error =
      last_error_in({"Traceback (most recent call last):", R"(  File "/srv/train.py", line 3, in <module>)",
                     R"(  File "/srv/model.py", line 9, in call)",
                     R"(  File "/env/site-packages/keras/src/ops.py", line 70, in matmul)", "MemoryError"});
  EXPECT_EQ(error.source, "/srv/model.py:9");
}

TEST(TextForms, OrdinaryLinesReachNoParser) {
  for (const std::string_view line : {"Epoch 3/10 - loss: 0.41", "Loaded 5 rooms in 3 s", "memory: 12 GB"}) {
    EXPECT_FALSE(has_failure_landmark(line)) << line;
  }
}

TEST(TextForms, AMessageIsFoundAnywhereInAVeryLongLine) {
  std::string bar;
  for (int i = 0; i < 2000; ++i) bar += "3/9 [==>......] - loss: 0.41 ";
  const std::string message = "OOM when allocating tensor with shape[4,8] and type float ";
  for (size_t start = 4000; start < 4100; start += 7) {
    const RaisedError error = last_error_in({fmt::format("[rank1]: {} {}{}", bar.substr(0, start), message, bar)});
    EXPECT_THAT(error.shape, testing::Optional(testing::ElementsAre(4, 8))) << start;
    EXPECT_EQ(error.process, "[rank1]");
  }
}

TEST(TextForms, ALabelThatComesTwiceIsARank) {
  const auto notices = notices_in({"1: MemoryError", "1: Done.", "2: MemoryError", "3: MemoryError"});
  ASSERT_EQ(notices.size(), 3);
  EXPECT_EQ(std::get<RaisedError>(notices[2]).process, "3:");
}

TEST(TextForms, AWordUnderADumpsHeaderIsNotAlwaysItsOp) {
  const auto op_in = [](const std::string& below) {
    return std::get<Failure>(
               notices_in({ran_out() + " (rounded to 1024)requested by op", below, "If the cause is"}).at(0))
        .op_name;
  };
  EXPECT_EQ(op_in("Mul"), "Mul");
  EXPECT_EQ(op_in("model/dense/MatMul"), "model/dense/MatMul");
  EXPECT_EQ(std::get<Failure>(notices_in({ran_out() + " (rounded to 1024)requested by op", "Aborted"}).at(0)).op_name,
            "");
}

TEST(TextForms, ASkippedSearchForAConvolutionIsAWarningThatRestatesTheAllocators) {
  const std::string error = "Original error: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1024 bytes.";
  const std::string result = "As a result, convolution performance may be suboptimal.";
  const std::string redzone = "Failed to allocate memory for convolution redzone checking; skipping this check.";
  for (const auto& lines : std::vector<std::vector<std::string>>{{error, "", result}, {redzone}}) {
    EXPECT_THAT(
        notices_in(lines),
        testing::ElementsAre(testing::VariantWith<MemoryWarning>(testing::Field(&MemoryWarning::restates, true))))
        << lines[0];
  }
}

MemorySettings settings_in(const std::string& line) { return last_error_in({line, "MemoryError"}).clues.settings; }

TEST(JobNotes, KnowASettingHoweverItIsMade) {
  for (const char* line : {"+ export XLA_CLIENT_MEM_FRACTION=.6", R"(os.environ["XLA_CLIENT_MEM_FRACTION"] = "0.6")",
                           "%env XLA_CLIENT_MEM_FRACTION=0.6", "{'XLA_CLIENT_MEM_FRACTION': '0.6'}",
                           "docker run -e TF_FORCE_UNIFIED_MEMORY=0 -e XLA_CLIENT_MEM_FRACTION=0.60 trainer"}) {
    const MemorySettings settings = settings_in(line);
    EXPECT_EQ(settings.fraction, 0.6) << line;
    EXPECT_TRUE(settings.uses_new_fraction_name && !settings.unifies_memory) << line;
  }
  EXPECT_FALSE(settings_in("XLA_PYTHON_CLIENT_MEM_FRACTION=0.6").uses_new_fraction_name);
  EXPECT_TRUE(settings_in("XLA_PYTHON_CLIENT_PREALLOCATE=False").grows_pool);
  EXPECT_TRUE(settings_in("export XLA_FLAGS=--xla_gpu_enable_command_buffer=").turns_graphs_off);
  EXPECT_FALSE(settings_in("export XLA_FLAGS=--xla_gpu_enable_command_buffer=FUSION").turns_graphs_off);
}

TEST(JobNotes, TakeNoHintForASetting) {
  EXPECT_TRUE(settings_in("TF_GPU_ALLOCATOR=cuda_malloc_async").replaces_allocator);
  EXPECT_FALSE(settings_in("maybe TF_GPU_ALLOCATOR=cuda_malloc_async helps").replaces_allocator);
  EXPECT_FALSE(settings_in("'TF_GPU_ALLOCATOR=cuda_malloc_async' will improve").replaces_allocator);
}

TEST(JobNotes, CountTheEpochsOfTheLastFitInTheLastCell) {
  const auto progress = [](std::vector<std::string> lines) {
    lines.emplace_back("MemoryError");
    const JobClues clues = last_error_in(lines).clues;
    return std::tuple(clues.earlier_fits, clues.epochs_done, clues.in_first_epoch);
  };
  EXPECT_EQ(progress({"Epoch 1/2", "Epoch 2/2", "Epoch 1/9", "Epoch 2/9"}), std::tuple(1, 1, false));
  EXPECT_EQ(progress({"Epoch 1/2", "Epoch 2/2", "\f", "Epoch 1/9"}), std::tuple(0, 0, true));
  EXPECT_EQ(progress({"Epoch 1/2", "Epoch 2/2", "\f"}), std::tuple(0, 0, false));
  EXPECT_EQ(progress({"Epoch 1/9", "  1/40 [..........] - ETA: 9s"}), std::tuple(0, 0, true));
  EXPECT_EQ(progress({"Epoch 1/9", " 17/40 [====>.....] - ETA: 5s"}), std::tuple(0, 0, false));
}

TEST(TextForms, AShapeThatNoTensorHasIsLeftOut) {
  std::string ones = "1";
  for (size_t i = 1; i < kMostPrintedDimensions; ++i) ones += ",1";
  EXPECT_EQ(printed_dimensions(ones).value().size(), kMostPrintedDimensions);
  EXPECT_EQ(printed_dimensions(ones + ",1"), std::nullopt);
}

TEST(TextForms, TheDumpOfARunningJobIsCutAtTheLimit) {
  PastedLines line;
  line.push("InUse at 100 of size 256", 1, true);
  TextAllowance running(true);
  EXPECT_TRUE(running.take_dump_rows(kMostDumpRows, line));
  EXPECT_FALSE(running.take_dump_rows(1, line));
  running.return_dump_rows(kMostDumpRows);
  EXPECT_TRUE(running.take_dump_rows(1, line));
  EXPECT_NO_THROW(running.take_messages(kMostMessages + 1, 1));
}

TEST(TextForms, TwoEpochsShowThatTheJobWentOn) {
  const std::string error = "E cuda_blas.cc:226] failed to create cublas handle: CUBLAS_STATUS_ALLOC_FAILED";
  EXPECT_EQ(notices_in({error, "Epoch 1/9"}).size(), 1);
  EXPECT_EQ(notices_in({error, "Epoch 1/9", "Epoch 2/9"}).size(), 0);
  const std::string frame = R"(  File "/srv/train.py", line 3, in <module>)";
  EXPECT_EQ(notices_in({frame, error, "Epoch 1/9", "Epoch 2/9"}).size(), 1);
}

TEST(TextForms, AJobThatSlurmCancelledDidNotRunOutOfMemory) {
  const std::string killed = "job.sh: line 9: 4411 Killed python train.py";
  const std::string cancelled =
      "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2025-06-03T10:15:08 DUE TO TIME LIMIT ***";
  EXPECT_EQ(notices_in({killed}).size(), 1);
  EXPECT_EQ(notices_in({killed, cancelled}).size(), 0);
  EXPECT_EQ(notices_in({cancelled, killed}).size(), 0);
  EXPECT_EQ(notices_in({"slurmstepd: error: Exceeded job memory limit", cancelled}).size(), 1);
}

TEST(TextForms, AFullDiskWithdrawsOnlyABareStatusThatIsNear) {
  const auto count = [](const std::string& error, int64_t gap) {
    std::vector<std::string> lines(static_cast<size_t>(gap), "loss: 0.4");
    lines.front() = error;
    lines.emplace_back("ckpt.tmp; No space left on device");
    return std::ranges::count_if(notices_in(lines),
                                 [](const Notice& each) { return std::holds_alternative<RaisedError>(each); });
  };
  EXPECT_EQ(count("ResourceExhaustedError: Graph execution error:", kLinesWithinError), 0);
  EXPECT_EQ(count("ResourceExhaustedError: Graph execution error:", kLinesWithinError + 1), 1);
  EXPECT_EQ(count("RESOURCE_EXHAUSTED: out of memory", 1), 1);
}

TEST(Mentions, AreAdviceADenialASettingOrCode) {
  for (const char* line : {"Lowering the batch to avoid running out of memory", "no OOM errors so far",
                           "    except MemoryError:", "  except torch.cuda.OutOfMemoryError:", "oom_kill_disable 0",
                           "summary: 0 OOM errors", "OOM errors: 0", "docker run --oom-kill-disable trainer",
                           "+ grep -c 'out of memory' job.log", "retry_on: ['OOMKilled', 'Error']",
                           "test_retry[CUDA_ERROR_OUT_OF_MEMORY] PASSED"}) {
    EXPECT_THAT(notices_in({line}), testing::IsEmpty()) << line;
  }
}

TEST(Mentions, HideNoFailure) {
  for (const char* line :
       {"fatal: out of memory. If this recurs, lower the batch size.", "No retries are left. Out of memory.",
        "CUDA out of memory. Tried to allocate 2.00 GiB. If reserved but unallocated memory is large try this.",
        "[gpu-node-3] CUDA_ERROR_OUT_OF_MEMORY", "my-train-job_1  | std::bad_alloc", "2025-06-03T10:15:08Z MemoryError",
        "out of memory on device:0", "ValueError: ('step failed', 'RESOURCE_EXHAUSTED: Out of memory')",
        "The node was low on resource: memory. Container trainer was using 31Gi."}) {
    EXPECT_EQ(notices_in({line}).size(), 1) << line;
  }
}

TEST(Mentions, NotEveryExhaustedResourceIsMemory) {
  EXPECT_TRUE(is_of_other_resource("RESOURCE_EXHAUSTED: ckpt.tmp; No space left on device"));
  EXPECT_TRUE(is_of_other_resource("srun: error: Unable to allocate resources: Invalid account"));
  EXPECT_FALSE(is_of_other_resource("RESOURCE_EXHAUSTED: Out of memory while reading /disk/1"));
  EXPECT_FALSE(is_of_other_resource("RESOURCE_EXHAUSTED: diskann_index"));
  EXPECT_FALSE(is_of_other_resource("failed to allocate 3.5 GiB for the cache"));
}

}  // namespace
}  // namespace mlog
