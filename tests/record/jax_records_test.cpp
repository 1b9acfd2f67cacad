// The records that the recorder makes of what the agent says of JAX, as the replay then reads them.
#include "record/jax_records.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "attribution/attribution.h"
#include "base/pattern.h"
#include "base/text.h"
#include "record/process_router.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

constexpr int kMainThread = 1026;
constexpr int kOtherThread = 7;

// The lines of one process, on their way from the agent to a replay.
class JaxJob {
 public:
  explicit JaxJob(std::string_view device = R"(name: "cpu:0")") {
    router_.open(1);
    fact("agent_start { }");
    fact(fmt::format("jax {{ device {{ id: 1 {} }} }}", device));
  }

  JaxJob& fact(std::string_view text) { return line(fmt::format("__MEMLOG_RECORD__ {}", text)); }
  JaxJob& line(std::string_view text) {
    router_.add_lines(1, std::string(text) + "\n");
    return *this;
  }
  JaxJob& trace(std::string_view text, int thread = kMainThread) {
    return line(fmt::format("I1226 09:36:58.259095 {} bfc_allocator.cc:387] {}", thread, text));
  }
  // Its signature and its site have the same number, and the site is at that line.
  JaxJob& define(int id, std::string_view op, std::string_view signature, std::string_view site = "program { }") {
    fact(fmt::format(R"(jax {{ signature {{ id: {} op: "{}" device: 1 {} }} }})", id, op, signature));
    return fact(fmt::format(R"(op_site {{ id: {0} op: "{1}" source: "job.py:{0}" {2} }})", id, op, site));
  }
  JaxJob& call(int id, int64_t first_array, std::string_view more = "", int thread = kMainThread) {
    return fact(fmt::format("jax {{ call {{ signature: {0} site: {0} thread: {1} first_array: {2} {3} }} }}", id,
                            thread, first_array, more));
  }
  JaxJob& dump(XlaPlan plan) {
    router_.tell_every_process(std::move(plan));
    return *this;
  }

  mlog::Run finish() {
    router_.finish();
    return std::move(std::move(replay_).finish({}).front());
  }

 private:
  Replay replay_{{}, std::make_shared<Names>()};
  ProcessRouter router_{std::nullopt, replay_, [](ChannelId, const AgentFact&) {}};
};

constexpr std::string_view kGpu = R"(name: "gpu:0" pool: "GPU_0_bfc")";

std::string array(std::string_view field, std::string_view name, Bytes bytes, std::string_view more = "") {
  return fmt::format(R"({} {{ name: "{}" dtype: "uint8" dimension: {} bytes: {} device: 1 {} }} )", field, name, bytes,
                     bytes, more);
}

// Each as "name at line".
std::vector<std::string> live_at_peak(const mlog::Run& run) {
  std::vector<std::string> found;
  for (const Buffer* buffer : buffers_at_peak(run, run.accounts.reported.front())) {
    found.push_back((*run.names)[buffer->kernel] + " at " + (*run.names)[buffer->place].source);
  }
  return found;
}

TEST(JaxRecords, ACallHasItsArgumentsResultsAndTemporariesAtOnce) {
  const mlog::Run run =
      JaxJob()
          .define(1, "step", array("argument", "batch", 10) + array("result", "out", 200) + "temporary_bytes: 3000")
          .call(1, 100)
          .finish();
  EXPECT_THAT(live_at_peak(run), ElementsAre("step at job.py:1", "out at job.py:1", "batch at job.py:1"));
  EXPECT_EQ(peak_bytes(run), 3210);
  EXPECT_EQ(top_account(run).live, 200);
  EXPECT_TRUE(top_account(run).is_computed);
  EXPECT_EQ(warned(run, Anomaly::kComputedPeak), 1);
}

TEST(JaxRecords, OnlyADonatedArrayIsGoneBeforeItsSuccessorComes) {
  const auto peak_with = [](std::string_view donated) {
    JaxJob job;
    job.define(1, "step", array("result", "state", 1000)).call(1, 100).call(1, 200, donated);
    return peak_bytes(job.fact("jax { gone: 100 }").finish());
  };
  EXPECT_EQ(peak_with("donated: 100"), 1000);
  EXPECT_EQ(peak_with(""), 2000);
}

TEST(JaxRecords, AResultThatIsNoNewArrayTakesNothing) {
  const std::string results = array("result", "a", 1) + array("result", "b", 20) + array("result", "c", 300);
  EXPECT_EQ(peak_bytes(JaxJob().define(1, "f", results).call(1, 100, "left_out: 101").finish()), 301);
}

TEST(JaxRecords, EachDeviceIsAnAllocator) {
  JaxJob job;
  job.fact(R"(jax { device { id: 2 name: "cpu:1" } })").define(1, "f", array("result", "a", 64, "device: 2"));
  const mlog::Run run = job.call(1, 100).finish();
  EXPECT_THAT(run.accounts.list_names(*run.names), ElementsAre("cpu:0", "cpu:1"));
}

TEST(JaxRecords, AGpuWithoutATraceIsComputed) {
  const mlog::Run run = JaxJob(kGpu).define(1, "f", array("result", "a", 64)).call(1, 100).finish();
  EXPECT_THAT(run.accounts.list_names(*run.names), ElementsAre("gpu:0"));
  EXPECT_TRUE(top_account(run).is_computed);
}

XlaPlan plan_of_step() {
  const XlaValue forward{
      .op_name = "jit(step)/jvp(Net)/dense/tanh", .bytes = 600, .made_at = 1, .freed_at = 4, .frame = 2};
  const XlaValue backward{
      .op_name = "jit(step)/transpose(jvp(Net))/mul", .bytes = 400, .made_at = 2, .freed_at = 3, .frame = 2};
  return {.module = "jit_step",
          .bytes = 1000,
          .values = {forward, backward},
          .files = {"/home/me/net.py", "/usr/lib/flax/linear.py"},
          .frames = {{1, 12, 0}, {2, 700, 1}}};
}

std::vector<std::string> parts_of_step(JaxJob& job, std::string_view more = "") {
  job.fact(R"(jax { file { path: "/home/me/net.py" name: "net.py" } })");
  job.define(1, "step", fmt::format(R"(module: "jit_step" temporary_bytes: 1000 {})", more),
             R"(program { module: "jit_step" })");
  const mlog::Run run = job.call(1, 100).finish();
  const RoleJudge judge(run, {});
  const AllocatorId allocator = run.accounts.reported.front();
  const Composition peak = compose(allocator, buffers_at_peak(run, allocator), top_account(run).peak.time, run, judge);
  std::vector<std::string> parts;
  for (const Piece& piece : peak.pieces) {
    const Place& place = (*run.names)[piece.buffer->place];
    if (piece.buffer->bytes > 0)
      parts.push_back(fmt::format("{} {} {}", role_name(piece.role), place.source, place.layer));
  }
  if (warned(run, Anomaly::kCachedProgram) > 0) parts.emplace_back("from the cache");
  return parts;
}

TEST(JaxRecords, AValueInTheBlockHasTheInnermostLineOfTheUsers) {
  JaxJob job;
  EXPECT_THAT(parts_of_step(job.dump(plan_of_step())),
              ElementsAre("activations net.py:12 Net/dense", "gradients net.py:12 Net"));
}

TEST(JaxRecords, ABuiltInLayerOfKerasHasTheLineThatMadeIt) {
  JaxJob job;
  job.dump(plan_of_step()).fact(R"(jax { layer { name: "dense" source: "net.py:3" hides_its_parts: true } })");
  EXPECT_EQ(parts_of_step(job).front(), "activations net.py:3 dense");
}

TEST(JaxRecords, ABlockFromTheCacheIsOnePiece) {
  JaxJob job;
  EXPECT_THAT(parts_of_step(job, "is_from_cache: true"), ElementsAre("scratch job.py:1 ", "from the cache"));
}

TEST(JaxRecords, FramesThatCallEachOtherEndTheSearch) {
  XlaPlan plan = plan_of_step();
  plan.frames = {{2, 1, 2}, {2, 1, 1}};
  JaxJob job;
  EXPECT_EQ(parts_of_step(job.dump(plan)).front(), "activations job.py:1 ");
}

TEST(JaxRecords, AnotherThreadsCallDoesNotTakeTheAllocationsOfOneThatIsRunning) {
  JaxJob job(kGpu);
  job.define(1, "step", array("result", "out", 512)).define(2, "put", array("result", "batch", 512));
  job.trace("AllocateRaw GPU_0_bfc  512 0x1000").call(1, 100);
  job.trace("AllocateRaw GPU_0_bfc  512 0x2000").trace("AllocateRaw GPU_0_bfc  512 0x3000", kOtherThread);
  const mlog::Run run = job.call(2, 200, "", kOtherThread).call(1, 300).finish();
  EXPECT_THAT(live_at_peak(run), ElementsAre("out at job.py:1", "out at job.py:1", "batch at job.py:2"));
}

TEST(JaxRecords, OnAGpuAVariableKeepsItsDonatedBuffer) {
  JaxJob job(kGpu);
  job.define(1, "init", array("result", "first", 512));
  job.define(2, "step", array("result", "gradient", 512) + array("result", "params", 512, R"(variable: "w")"));
  job.trace("AllocateRaw GPU_0_bfc  512 0x1000").call(1, 100);
  job.trace("AllocateRaw GPU_0_bfc  512 0x2000").call(2, 200, "donated: 100");
  const mlog::Run run = job.fact(R"(holder { scan: 1 path: "kept" tensors: 1 jax_array: 200 })").finish();
  EXPECT_THAT(live_at_peak(run), ElementsAre("first at job.py:1", "gradient at job.py:2"));
  ASSERT_EQ(run.agent.scans.size(), 1U);
  EXPECT_EQ(run.agent.scans[0].holdings.at(0).buffers.at(0).born, top_account(run).peak.time);
}

// The agent tells of an array that is gone only with the next call.
TEST(JaxRecords, OnAGpuAFreeIsThatOfTheArrayThatIsGone) {
  JaxJob job;
  // TensorFlow has used the GPU before.
  job.trace("AllocateRaw GPU_0_bfc  512 0x9000").trace("DeallocateRaw GPU_0_bfc 512");
  job.fact(fmt::format("jax {{ device {{ id: 2 {} }} }}", kGpu));
  const auto on_gpu = [](std::string_view name, Bytes bytes) {
    return fmt::format(R"(result {{ name: "{}" bytes: {} device: 2 }})", name, bytes);
  };
  job.define(1, "f", on_gpu("old", 512)).define(2, "g", on_gpu("new", 512));
  job.define(3, "h", on_gpu("large", 4096));
  job.trace("AllocateRaw GPU_0_bfc  512 0x1000").call(1, 100).trace("AllocateRaw GPU_0_bfc  512 0x1200").call(2, 200);
  job.trace("DeallocateRaw GPU_0_bfc 512").trace("AllocateRaw GPU_0_bfc  4096 0x1400");
  job.fact("jax { gone: 100 }").call(3, 300);
  EXPECT_THAT(live_at_peak(job.finish()), ElementsAre("large at job.py:3", "new at job.py:2"));
}

TEST(JaxRecords, AHolderKeepsItsBufferIfTwoResultsWereMixedUp) {
  JaxJob job(kGpu);
  job.define(1, "f", array("result", "a", 512) + array("result", "b", 512)).define(2, "g", array("result", "c", 512));
  job.trace("AllocateRaw GPU_0_bfc  512 0x1000").trace("AllocateRaw GPU_0_bfc  512 0x1200").call(1, 100);
  job.trace("DeallocateRaw GPU_0_bfc 512").trace("AllocateRaw GPU_0_bfc  512 0x1000");
  job.fact("jax { gone: 101 }").call(2, 200).fact(R"(holder { scan: 1 path: "kept" tensors: 1 jax_array: 100 })");
  const mlog::Run run = job.finish();
  ASSERT_EQ(run.agent.scans.size(), 1U);
  EXPECT_EQ(run.agent.scans[0].holdings.at(0).buffers.at(0).born, top_account(run).peak.time);
}

TEST(JaxRecords, AFreeThatWasTakenForTheWrongArrayIsCountedOnce) {
  JaxJob job(kGpu);
  job.define(1, "f", array("result", "out", 512));
  for (const int call : {1, 2, 3}) job.trace(fmt::format("AllocateRaw GPU_0_bfc  512 0x{}000", call)).call(1, call);
  // The GPU is still reading the first.
  job.trace("DeallocateRaw GPU_0_bfc 512").fact("jax { gone: [1, 2] }").fact("iteration { loop: 1 }");
  job.trace("AllocateRaw GPU_0_bfc  512 0x2000").call(1, 4).trace("DeallocateRaw GPU_0_bfc 512", kOtherThread);
  const mlog::Run run = job.finish();
  EXPECT_EQ(top_account(run).live, 1024);
  EXPECT_EQ(warned(run, Anomaly::kUnmatchedFrees), 0);
}

TEST(JaxRecords, WithoutTheHooksOnCallsTheReplayStillMendsItsGuesses) {
  JaxJob job(kGpu);
  job.fact(R"(hook_failure { hook: "JAX's calls" })");
  job.trace("AllocateRaw GPU_0_bfc  512 0x1000").trace("AllocateRaw GPU_0_bfc  512 0x1200");
  job.trace("DeallocateRaw GPU_0_bfc 512").trace("AllocateRaw GPU_0_bfc  512 0x1000");
  EXPECT_EQ(top_account(job.finish()).live, 1024);
}

TEST(JaxRecords, TensorFlowKeepsItsOwnAllocationsInAPoolOfTheSameName) {
  JaxJob job(kGpu);
  job.define(1, "f", array("result", "out", 512)).fact(R"(op_site { id: 2 op: "MatMul" source: "job.py:2" })");
  job.fact("thread: 1026 op_begin { site: 2 }")
      .trace("AllocateRaw GPU_0_bfc  512 0x1000")
      .fact("thread: 1026 op_end { }");
  job.trace("AllocateRaw GPU_0_bfc  512 0x2000").call(1, 100);
  EXPECT_THAT(live_at_peak(job.finish()), UnorderedElementsAre("MatMul at job.py:2", "out at job.py:1"));
}

TEST(JaxRecords, WhatNoCallHasClaimedIsStillRecorded) {
  EXPECT_EQ(peak_bytes(JaxJob(kGpu).trace("AllocateRaw GPU_0_bfc  512 0x1000").finish()), 512);
}

// A real trace of tests/gpu/jax_programs.py, with what the agent would say of each call once it has returned.
TEST(JaxRecords, ARealTraceKeepsItsPeaksAndGetsStepsLinesAndAHolder) {
  JaxJob job(kGpu);
  job.define(1, "set_up", "").fact(R"(loop { id: 1 source: "job.py:30" })");
  job.define(2, "train",
             array("result", "weights", kMiB) + array("result", "weights", 64 * kKiB) +
                 array("result", "hidden", 2 * kMiB) + R"(module: "jit_train" temporary_bytes: 6291456)",
             R"(loop: 1 program { module: "jit_train" has_gradient: true })");
  const std::string log = first_bytes_of("gpu/leak.log.gz", kMiB);
  const Pattern truth(R"(^TRUTH \d+ (\d+) (\d+))");
  std::vector<Bytes> in_use;
  Bytes peak = 0;
  std::string hidden;
  for (std::string_view rest = log; !rest.empty();) {
    const std::string_view line = take_until(rest, '\n');
    if (line == "step 1") job.call(1, 1);
    const auto figures = truth.groups<2>(line);
    if (!figures) {
      job.line(line);
      continue;
    }
    in_use.push_back(parse_integer<Bytes>((*figures)[0]).value_or(0));
    peak = parse_integer<Bytes>((*figures)[1]).value_or(0);
    const int64_t first = 100 * std::ssize(in_use);
    hidden += fmt::format("jax_array: {} ", first + 2);
    job.fact("iteration { loop: 1 }").call(2, first);
    job.fact(fmt::format(R"(holder {{ scan: {0} path: "held" tensors: {0} {1} }})", in_use.size(), hidden));
  }
  const mlog::Run run = job.finish();

  EXPECT_EQ(peak_bytes(run), peak);
  EXPECT_FALSE(top_account(run).is_computed);
  const std::vector<SpanFigures> steps = figures_by_step(run.steps, top_account(run));
  ASSERT_EQ(steps.size(), in_use.size());
  // One chunk's size is an estimate, as it is without the agent.
  for (size_t step = 1; step < steps.size(); ++step)
    EXPECT_THAT(in_use[step - 1] - steps[step].start, testing::AnyOf(0, 64 * kKiB)) << step;
  EXPECT_THAT(live_at_peak(run), testing::Each(testing::HasSubstr(" at job.py:")));
  const Leaks leaks = all_leaks(run);
  ASSERT_EQ(leaks.verdict(), Verdict::kGrowing);
  EXPECT_EQ((*run.names)[leaks.sites.front().kernel()], "hidden");
  EXPECT_EQ(leaks.sites.front().held_by, "held");
}

}  // namespace
}  // namespace mlog
