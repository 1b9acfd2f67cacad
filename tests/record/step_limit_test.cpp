// `record --stop-after` counts the steps that a replay of the recording reports.
#include "record/step_limit.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "formats/read_log.h"
#include "replay/replay.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

constexpr int64_t kGoesOn = -1;

// Passes a log through a limit, and replays what that admits.
struct LimitedRecording final : RecordSink {
  LimitedRecording(std::string_view log, int64_t steps, const ReadOptions& options = {})
      : limit(steps, options.step_marker.has_value()) {
    read_log(std::make_unique<MemorySource>(log), "log", options, *this);
  }

  void on_records(std::span<const Record> records) override { replay.on_records(records.first(limit.admit(records))); }
  void on_notice(Notice notice) override {
    if (limit.admit(notice)) replay.on_notice(std::move(notice));
  }

  // What `record` says that it stopped after, which `summary` must bear out.
  int64_t stopped_after() const {
    const std::optional<StepsDone> done = limit.reached();
    if (!done) return kGoesOn;
    EXPECT_EQ(std::ssize(replay.snapshot().front().steps.list), done->count);
    return done->count;
  }

  StepLimit limit;
  Replay replay{{}, std::make_shared<Names>()};
};

int64_t stopped_after(AgentJob& job, int64_t steps) {
  return LimitedRecording(job.log().text(), steps).stopped_after();
}

TEST(StepLimit, EachProcessWithStepsGetsItsOwnShare) {
  StepLimit limit(2, true);
  const std::vector<Record> markers(3, Record{.kind = RecordKind::kStepBoundary});
  EXPECT_EQ(limit.admit(std::span(markers).first(1)), 1);
  limit.admit(ProcessSwitch{2});
  EXPECT_EQ(limit.admit(markers), 2);
  EXPECT_FALSE(limit.admit(MemoryWarning{}));
  EXPECT_FALSE(limit.is_over());
  limit.admit(ProcessSwitch{3});
  limit.admit(ProcessSwitch{1});
  EXPECT_EQ(limit.admit(markers), 1);
  EXPECT_TRUE(limit.is_over());
}

TEST(StepLimit, EndsRealLogsAfterTheWantedSteps) {
  for (const char* name :
       {"agent/keras-fit.pb.zst", "agent/train.pb.zst", "tf114-graph-leak.log.gz", "tf219-function-leak.log.gz",
        "tf219-keras-clean-traced.log.gz", "tf219-keras-leak.log.gz"}) {
    const std::string log = first_bytes_of(name, 16 * kMiB);
    for (const int64_t steps : {8, 9}) EXPECT_EQ(LimitedRecording(log, steps).stopped_after(), steps) << name;
  }
}

void train_in(AgentJob& job, LoopId loop, int steps) {
  for (int i = 0; i < steps; ++i) job.iterate(loop).train();
}

TEST(StepLimit, ALoopThatPreparesDataDoesNotCount) {
  AgentJob job;
  const LoopId shards = job.loop();
  for (int i = 0; i < 3000; ++i) job.iterate(shards).run("Mul");
  train_in(job, job.loop(), 30);
  EXPECT_EQ(stopped_after(job, 20), 20);
}

TEST(StepLimit, StepsRunOnFromOneTrainingToTheNext) {
  AgentJob job;
  for (int phase = 0; phase < 4; ++phase) train_in(job, job.loop(), 6);
  EXPECT_EQ(stopped_after(job, 20), 20);
}

TEST(StepLimit, AModelThatIsNeverTrainedEndsTheJobLateUnlessTheJobCannotTrain) {
  for (const bool may_train : {true, false}) {
    AgentJob job;
    const LoopId requests = job.loop(kNoLoop, "USER_LOOP", may_train ? "" : "never_trains: true");
    for (int i = 0; i < 1100; ++i) job.iterate(requests).run("MatMul", kKiB, R"(layer: "dense")");
    EXPECT_EQ(stopped_after(job, 20), may_train ? 1000 : 20);
  }
}

TEST(StepLimit, AJobThatWaitsHearsHowManyStepsAreLeftAndEndsWhereItHalts) {
  AgentJob job;
  const LoopId batches = job.loop(kNoLoop, "TRAIN");
  train_in(job, batches, 6);
  job.log().fact("iteration { loop: 1 waits: true }");
  EXPECT_EQ(LimitedRecording(job.log().text(), 10).limit.steps_left(1), 3);
  job.train().log().fact("halt {}");
  const LimitedRecording halted(job.log().text(), 7);
  EXPECT_EQ(halted.stopped_after(), 7);
  EXPECT_LT(halted.limit.steps_left(1), 0);
}

TEST(StepLimit, ALoopThatBuildsAModelDoesNotEndItAtAll) {
  AgentJob job;
  const LoopId layers = job.loop();
  for (int id = 1; id <= 300; ++id) {
    job.iterate(layers).run("VarHandleOp").keep("Fill", "job.py:3");
    job.log().fact(fmt::format(R"(variable {{ id: {} bytes: 1024 layer: "dense" }})", id));
  }
  EXPECT_EQ(stopped_after(job, 20), kGoesOn);
}

TEST(StepLimit, NothingCountsBeforeTheFirstMarker) {
  LogBuilder log;
  for (int64_t id = 1; id <= 10; ++id) log.step(id).allocate("prepare", id, 8);
  for (int64_t id = 11; id <= 20; ++id) log.line("batch").allocate("train", id, 8);
  EXPECT_EQ(LimitedRecording(log.text(), 3, {.step_marker = Pattern("batch")}).stopped_after(), 3);
}

TEST(StepLimit, SessionIdsCountOnceEachWhetherOrNotTheyAreAnnounced) {
  LogBuilder unannounced;
  LogBuilder announced_twice;
  for (int64_t id = 1; id <= 20; ++id) {
    unannounced.in_step(id).allocate("a", id, 8);
    announced_twice.step(id).allocate("a", id, 8).step(id);
  }
  EXPECT_EQ(LimitedRecording(unannounced.text(), 10).stopped_after(), 10);
  EXPECT_EQ(LimitedRecording(announced_twice.text(), 10).stopped_after(), 10);
}

TEST(StepLimit, AProgramThatTakesAnothersPlaceCountsAnew) {
  LogBuilder log;
  for (const int64_t steps : {6, 20}) {
    log.fact("agent_start { pid: 7 }");
    for (int64_t id = 1; id <= steps; ++id) log.step(id).allocate("a", id, 8);
  }
  EXPECT_EQ(LimitedRecording(log.text(), 10).stopped_after(), 10);
}

// A loop of the user's, each of whose iterations calls a function that trains.
AgentJob calling(int64_t calls_in_each, int64_t iterations) {
  AgentJob job;
  const int update = job.site("AssignSubVariableOp", "job.py:1", "gradient: true");
  job.log().fact(fmt::format(R"(graph {{ function: "__inference_f_1" node {{ name: "update" site: {} }} }})", update));
  const LoopId loop = job.loop();
  for (int64_t call = 0; call < calls_in_each * iterations; ++call) {
    if (call % calls_in_each == 0) job.iterate(loop);
    job.begin("__inference_f_1", "job.py:2");
    for (const char* kernel : {"x", "dense", "gradient_tape/dense"}) job.release(job.allocate_in(kernel, -1000 - call));
    job.end();
  }
  return job;
}

TEST(StepLimit, TheCallsOfALibrarysLoopCountAndNotTheUsersEpochs) {
  AgentJob job = calling(150, 2);
  EXPECT_EQ(stopped_after(job, 10), 10);
}

TEST(StepLimit, AStepThatTrainsTwiceCountsOnce) {
  AgentJob job = calling(2, 30);
  const LimitedRecording recording(job.log().text(), 10);
  EXPECT_EQ(recording.stopped_after(), 10);
  EXPECT_EQ(recording.replay.snapshot().front().steps.source, StepSource::kAgentLoop);
}

TEST(StepLimit, CallsThatMayFillAShuffleBufferNeverEndTheJob) {
  LogBuilder log;
  for (int64_t call = 1; call <= 1000; ++call) log.in_step(-1000 - call).allocate("random_normal", call, 256);
  ASSERT_EQ(log.replay().steps.list.size(), 1000);
  EXPECT_EQ(LimitedRecording(log.text(), 10).stopped_after(), kGoesOn);
}

TEST(StepLimit, ABatchWithoutDataDoesNotCount) {
  AgentJob job;
  const LoopId batches = job.loop(kNoLoop, "TRAIN");
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (int batch = 0; batch < 4; ++batch) job.iterate(batches).run("Step");
    job.iterate(batches).log().fact("end_of_data { loop: 1 }");
  }
  for (const int64_t steps : {9, 10, 11, 12, 13}) EXPECT_EQ(stopped_after(job, steps), steps);
}

TEST(StepLimit, TakesFewSnapshotsHoweverManyLoopsRunInsideAStep) {
  AgentJob job;
  const LoopId layers = job.loop(job.loop(kNoLoop, "TRAIN"));
  for (int step = 0; step <= 500; ++step) {
    job.iterate(1).run("Cast");
    for (int layer = 0; layer < 20; ++layer) job.iterate(layers);
  }
  const LimitedRecording recording(job.log().text(), 500);
  EXPECT_EQ(recording.stopped_after(), 500);
  EXPECT_LT(recording.limit.snapshots_taken(), 50);
}

}  // namespace
}  // namespace mlog
