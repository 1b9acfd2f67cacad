#include "oom/advice.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

namespace mlog {
namespace {

using testing::AnyOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

std::set<Advice> advice_given(const JobFacts& job) {
  std::set<Advice> all;
  for (const Alternatives& ways : choose_advice(job)) all.insert(ways.begin(), ways.end());
  return all;
}

JobFacts full_pool(Framework framework, JobActivity activity) {
  return {.grounds = Grounds::kFull, .framework = framework, .clues = {.activity = activity}, .request = 1000 * kMiB};
}

// Each trouble that a device or the host can have, for each kind of job.
std::vector<JobFacts> jobs_of_all_kinds() {
  std::vector<JobFacts> jobs;
  for (const Grounds grounds : {Grounds::kKilledForMemory,
                                Grounds::kKilledWhileGrowing,
                                Grounds::kHostRefused,
                                Grounds::kPinnedMemory,
                                Grounds::kUnifiedMemory,
                                Grounds::kCpuCompiler,
                                Grounds::kDriverError,
                                Grounds::kGraphOutsidePool,
                                Grounds::kPoolCouldNotGrow,
                                Grounds::kPoolAborted,
                                Grounds::kRequestOverLimit,
                                Grounds::kBeyondAnyDevice,
                                Grounds::kProgramOverLimit,
                                Grounds::kProgramOverBudget,
                                Grounds::kPoolMostlyFree,
                                Grounds::kFirstStep,
                                Grounds::kFirstEpoch,
                                Grounds::kFragmented,
                                Grounds::kFull,
                                Grounds::kTooLittleSaid,
                                Grounds::kKilled,
                                Grounds::kUnknownWords}) {
    for (const Framework framework : {Framework::kUnknown, Framework::kTensorFlow, Framework::kJax}) {
      for (const JobActivity activity : {JobActivity::kUnknown, JobActivity::kTraining, JobActivity::kPredicting}) {
        for (const std::optional<int64_t> batch : {std::optional<int64_t>(), {1}, {32}}) {
          JobFacts& job = jobs.emplace_back(full_pool(framework, activity));
          job.grounds = grounds;
          job.batch_size = batch;
          if (cause_of(grounds) == FailureCause::kHostMemory) job.memory = MemoryKind::kHost;
        }
      }
    }
  }
  return jobs;
}

TEST(Advice, ThereAreOneToThreeThingsToDo) {
  for (const JobFacts& job : jobs_of_all_kinds()) EXPECT_THAT(choose_advice(job).size(), AnyOf(1U, 2U, 3U));
}

TEST(Advice, OnlyAJobThatTrainsIsToldToSlimItsStep) {
  for (const JobFacts& job : jobs_of_all_kinds()) {
    if (job.clues.activity == JobActivity::kTraining) continue;
    EXPECT_THAT(advice_given(job), Not(Contains(AnyOf(Advice::kRecompute, Advice::kUse16Bits))));
  }
}

TEST(Advice, NoBatchOfOneAndNoLoneSequenceIsToBeLowered) {
  for (JobFacts job : jobs_of_all_kinds()) {
    if (job.clues.activity == JobActivity::kPredicting) job.clues.input_length = 900;
    if (job.batch_size != 1 && job.clues.input_length == 0) continue;
    EXPECT_THAT(advice_given(job), Not(Contains(AnyOf(Advice::kLowerBatch, Advice::kLowerPredictionBatch,
                                                      Advice::kForecastBatch, Advice::kComputeLess))));
  }
}

TEST(Advice, NothingIsToBeSetThatIsSetAlready) {
  for (JobFacts job : jobs_of_all_kinds()) {
    job.clues.settings = {.fraction = 0.95, .grows_pool = true, .replaces_allocator = true, .turns_graphs_off = true};
    EXPECT_THAT(advice_given(job),
                Not(Contains(AnyOf(Advice::kRaiseFraction, Advice::kShareDevice, Advice::kLeaveRoomForDriver,
                                   Advice::kUseDriversAllocator, Advice::kTurnOffGraphs))));
  }
}

TEST(Advice, AlternativesAreOnePieceAndFindingOutComesLast) {
  JobFacts job = full_pool(Framework::kJax, JobActivity::kTraining);
  job.clues.epochs_done = 3;
  job.lacks_dump = true;
  EXPECT_THAT(choose_advice(job), ElementsAre(ElementsAre(Advice::kFindWhatPilesUp),
                                              ElementsAre(Advice::kLowerBatch, Advice::kUse16Bits, Advice::kRecompute),
                                              ElementsAre(Advice::kShowJaxDump)));
}

TEST(Advice, ALargerFractionMustBeAbleToHoldTheRequest) {
  const auto is_advised = [](Bytes request_mib, std::optional<double> fraction) {
    JobFacts job = full_pool(Framework::kJax, JobActivity::kUnknown);
    job.request = request_mib * kMiB;
    job.limit = 750 * kMiB;
    job.clues.settings.fraction = fraction;
    return advice_given(job).contains(Advice::kRaiseFraction);
  };
  EXPECT_TRUE(is_advised(949, std::nullopt));
  EXPECT_FALSE(is_advised(951, std::nullopt));
  EXPECT_TRUE(is_advised(1400, 0.5));
  EXPECT_FALSE(is_advised(100, 0.9));
}

TEST(Advice, DonatingMustSaveAQuarterOfTheProgram) {
  const auto is_advised = [](Bytes donatable, JobActivity activity) {
    JobFacts job = full_pool(Framework::kJax, activity);
    job.program = 1000;
    job.donatable = donatable;
    return advice_given(job).contains(Advice::kDonate);
  };
  EXPECT_TRUE(is_advised(250, JobActivity::kTraining));
  EXPECT_FALSE(is_advised(249, JobActivity::kTraining));
  EXPECT_FALSE(is_advised(250, JobActivity::kPredicting));
}

TEST(Advice, CudasAllocatorNeedsCudaAndARecentRelease) {
  JobFacts job = full_pool(Framework::kTensorFlow, JobActivity::kUnknown);
  job.grounds = Grounds::kFragmented;
  EXPECT_THAT(advice_given(job), Contains(Advice::kUseDriversAllocator));
  job.clues.on_rocm = true;
  EXPECT_THAT(advice_given(job), Not(Contains(Advice::kUseDriversAllocator)));
  job.clues.on_rocm = false;
  job.is_old_tensorflow = true;
  EXPECT_THAT(advice_given(job), Not(Contains(Advice::kUseDriversAllocator)));
}

}  // namespace
}  // namespace mlog
