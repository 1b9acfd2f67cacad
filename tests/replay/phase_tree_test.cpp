// The phases of a run, and which of them give its steps.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "answer/labels.h"
#include "base/error.h"
#include "base/text.h"
#include "session/selection.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

using Ops = std::vector<std::string>;

// "job.py:2 job.py:5 x30".
std::string loops_of_steps(const AgentJob& job) {
  const Steps steps = job.replay().steps;
  std::string text;
  for (const Phase& phase : steps.phases.all) {
    if (phase.gives_steps) text += phase.source + " ";
  }
  return fmt::format("{}x{}", text, steps.list.size());
}

void go_round(AgentJob& job, LoopId loop, int times, const std::function<void()>& body, bool fetches = false) {
  for (int i = 0; i < times; ++i) {
    job.iterate(loop, fetches);
    body();
  }
}

// Loop 2 inside loop 1, and then what loop 1 does by itself.
std::string steps_in_nest(int outer, int inner, bool fetches, const Ops& inside, const Ops& after) {
  AgentJob job;
  const LoopId inner_loop = job.loop(job.loop());
  const auto run_ops = [&](const Ops& ops) {
    for (const std::string& op : ops) job.run(op, kKiB, op == "Grad" ? "gradient: true" : "");
  };
  go_round(job, 1, outer, [&] {
    go_round(
        job, inner_loop, inner, [&] { run_ops(inside); }, fetches);
    job.go_on_in(1);
    run_ops(after);
  });
  return loops_of_steps(job);
}

TEST(PhaseTree, StepsAreBatchesHoweverManyEpochsThereAre) {
  EXPECT_EQ(steps_in_nest(20, 5, false, {"Grad", "ResourceApplyAdam"}, {"Mean"}), "job.py:2 x100");
  EXPECT_EQ(steps_in_nest(20, 5, true, {"MatMul"}, {"Mean"}), "job.py:2 x100");
  EXPECT_EQ(steps_in_nest(3, 10, false, {"MatMul"}, {"Mean"}), "job.py:2 x30");
}

TEST(PhaseTree, LayersMicroBatchesAndACriticsTurnsArePartsOfAStep) {
  const Ops training{"Grad", "ResourceApplyAdam"};
  EXPECT_EQ(steps_in_nest(20, 5, false, {"MatMul"}, {"Mean"}), "job.py:1 x20");
  EXPECT_EQ(steps_in_nest(20, 4, true, {"Grad"}, {"AssignSubVariableOp"}), "job.py:1 x20");
  EXPECT_EQ(steps_in_nest(3, 10, false, {"AssignSubVariableOp"}, {"Grad"}), "job.py:1 x3");
  EXPECT_EQ(steps_in_nest(20, 5, false, training, training), "job.py:1 x20");
  EXPECT_EQ(steps_in_nest(3, 20, false, training, training), "job.py:2 x60");
}

TEST(PhaseTree, StepsRunOnThroughEveryPhaseThatTrainsAndNoOther) {
  AgentJob job;
  go_round(job, job.loop(), 50, [&] { job.run("Mul", kMiB); });
  go_round(job, job.loop(kNoLoop, "TRAIN"), 10, [&] { job.run("Step"); });
  go_round(job, job.loop(kNoLoop, "PREDICT"), 200, [&] { job.run("Step", kMiB); });
  go_round(job, job.loop(), 5, [&] { job.train(); });
  EXPECT_EQ(loops_of_steps(job), "job.py:2 job.py:4 x15");
}

TEST(PhaseTree, WithoutTrainingALoopThatRunsAModelGoesBeforeOneThatPrepares) {
  AgentJob job;
  go_round(job, job.loop(), 50, [&] { job.run("Mul", kMiB); });
  go_round(job, job.loop(kNoLoop, "PREDICT"), 20, [&] { job.run("Step", kMiB); });
  EXPECT_EQ(loops_of_steps(job), "job.py:2 x20");
}

TEST(PhaseTree, AJobThatDiesInItsFirstBatchDiesInStepOne) {
  AgentJob job;
  go_round(job, job.loop(), 30, [&] { job.run("VarHandleOp", kMiB); });
  job.iterate(job.loop(kNoLoop, "TRAIN"));
  EXPECT_EQ(loops_of_steps(job), "job.py:2 x1");
}

TEST(PhaseTree, ABatchWithoutDataIsNoStep) {
  AgentJob job;
  go_round(job, job.loop(kNoLoop, "TRAIN"), 13, [&] { job.run("Step"); });
  job.log().fact("end_of_data { loop: 1 }");
  EXPECT_EQ(loops_of_steps(job), "job.py:1 x12");
}

TEST(PhaseTree, TheCallsOfALibrarysLoopAreTheStepsAndNotTheUsersEpochs) {
  AgentJob job;
  int64_t call = -1000;
  go_round(job, job.loop(), 2, [&] {
    for (int i = 0; i < 10; ++i)
      job.release(job.begin("__inference_f_1", "job.py:2").allocate_in("MatMul", --call)).end();
  });
  EXPECT_EQ(loops_of_steps(job), "x20");
}

// Each epoch's validation takes 3 MiB, and the op after `fit` 5 MiB.
mlog::Run fit_with_validation() {
  AgentJob job;
  job.run("Fill", 4 * kMiB);
  job.log()
      .fact(R"(loop { id: 1 kind: EPOCHS source: "job.py:7" })")
      .fact(R"(loop { id: 2 parent: 1 kind: TRAIN source: "job.py:7" })")
      .fact(R"(loop { id: 3 parent: 1 kind: TEST source: "job.py:7" })");
  go_round(job, 1, 3, [&] {
    go_round(job, 2, 10, [&] { job.run("Step", kMiB); });
    go_round(job, 3, 2, [&] { job.run("Step", 3 * kMiB); });
    job.go_on_in(1).run("Callback", 2 * kMiB);
  });
  return job.go_on_in(kNoLoop).run("Save", 5 * kMiB).replay();
}

TEST(PhaseTree, EachPhaseHasItsOwnPeakAndTheEndOfAnEpochIsPartOfFit) {
  const mlog::Run run = fit_with_validation();
  const std::vector<std::optional<Bytes>> peaks = peaks_by_phase(run.steps, top_account(run));
  std::vector<std::string> rows;
  for (PhaseIndex index = 0; index < peaks.size(); ++index) {
    const Phase& phase = run.steps.phases[index];
    if (peaks[index])
      rows.push_back(fmt::format("{} x{} {}", phase_name(phase), phase.iterations, peaks[index].value_or(0) / kMiB));
  }
  EXPECT_EQ(joined(rows, ", "), "set-up x0 4, fit x30 2, validation x6 3, wrap-up x0 5");
}

TEST(PhaseTree, APhaseThatIsPickedHasAWindowForEachPass) {
  const mlog::Run run = fit_with_validation();
  EXPECT_EQ(Selection(run, {.phase = Pattern("valid")}).windows().size(), 3);
  EXPECT_EQ(Selection(run, {.step = "11..", .phase = Pattern("valid")}).windows().size(), 2);
  EXPECT_THROW(Selection(run, {.phase = Pattern("predict")}), Error);
}

TEST(PhaseTree, AnotherThreadsOpDoesNotEndAPhase) {
  AgentJob job;
  const int outside = job.site("Cast", "job.py:1");
  go_round(job, job.loop(), 10, [&] {
    job.train().log().in_thread(AgentJob::kMainThread + 1);
    job.log().fact(fmt::format("op_begin {{ site: {} }}", outside)).fact("op_end { }");
    job.train(kMiB);
  });
  const mlog::Run run = job.replay();
  EXPECT_TRUE(run.steps.phases[run.steps.phases.at(top_account(run).peak.span)].gives_steps);
  EXPECT_EQ(std::ranges::count(run.steps.spans, SpanKind::kAfterLoop, &Span::kind), 0);
}

}  // namespace
}  // namespace mlog
