#include "formats/failure/failure_text.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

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

TEST(TextForms, ASkippedSearchForAConvolutionIsOneWarning) {
  const std::string reassurance = ran_out() + " with freed_by_count=0. The caller indicates that this is not a failure";
  const std::string error = "Original error: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1024 bytes.";
  const std::string result = "As a result, convolution performance may be suboptimal.";
  const std::string redzone = "Failed to allocate memory for convolution redzone checking; skipping this check.";
  for (const auto& lines : std::vector<std::vector<std::string>>{
           {error, "", result}, {reassurance, error, result}, {redzone}, {reassurance, redzone}}) {
    EXPECT_THAT(notices_in(lines), testing::ElementsAre(testing::VariantWith<MemoryWarning>(testing::_))) << lines[0];
  }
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
    return notices_in(lines).size();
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
