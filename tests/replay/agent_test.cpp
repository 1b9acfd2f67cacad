// Which line a buffer gets.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "replay/events/makers.h"
#include "replay/events/trace_merger.h"
#include "support/agent_job.h"

namespace mlog {
namespace {

using Labels = std::vector<std::string>;
constexpr int kPoolThread = 101;
constexpr int kInputThread = 102;
constexpr int64_t kCall = -1000;

// "kernel source layer" of each buffer that is kept.
Labels labels_of(const AgentJob& job) {
  const mlog::Run run = job.replay();
  Labels labels;
  for (const Buffer& buffer : run.lifetimes.buffers) {
    const Place& place = (*run.names)[buffer.place];
    labels.push_back(fmt::format("{}|{}|{}", (*run.names)[buffer.kernel], place.source, place.layer));
  }
  return labels;
}

void add_node(AgentJob& job, std::string_view function, std::string_view name, int site, std::string_view more = "") {
  job.log().fact(
      fmt::format(R"(graph {{ function: "{}" node {{ name: "{}" site: {} {} }} }})", function, name, site, more));
}

void start_kernel(AgentJob& job, int thread, std::string_view name, std::string_view inputs = "") {
  job.log().in_thread(thread).line(
      fmt::format("2025-01-01 00:00:00.000001: I {:7} executor.cc:879] Process node: 1 step {} {{{{node {}}}}} = "
                  "Op[]({}) device: d",
                  thread, kCall, name, inputs));
}

TEST(PlaceFinder, WithoutRecordsTheExecutorsLastLineOnAThreadNamesItsBuffers) {
  AgentJob job;
  add_node(job, "__inference_f_1", "dense/MatMul", job.site("MatMul", "job.py:3", R"(layer: "dense")"));
  job.begin("__inference_f_1", "job.py:9");
  start_kernel(job, kPoolThread, "dense/MatMul");
  start_kernel(job, kInputThread, "other");
  job.log().in_thread(kPoolThread).bfc("AllocateRaw GPU_0_bfc  1024 0x100000");
  EXPECT_EQ(labels_of(job), (Labels{"dense/MatMul|job.py:3|dense"}));
}

TEST(PlaceFinder, WhatAKernelFreesItselfWasItsScratch) {
  AgentJob job;
  start_kernel(job, kPoolThread, "a");
  job.log()
      .bfc("AllocateRaw GPU_0_bfc  1024 0x100000")
      .bfc("AllocateRaw GPU_0_bfc  2048 0x200000")
      .bfc("DeallocateRaw GPU_0_bfc 2048");
  start_kernel(job, kPoolThread, "b");
  job.log().bfc("DeallocateRaw GPU_0_bfc 1024");
  const mlog::Run run = job.replay();
  ASSERT_EQ(run.lifetimes.buffers.size(), 2);
  EXPECT_EQ(run.lifetimes.buffers[0].reach, Reach::kPassedOn);
  EXPECT_EQ(run.lifetimes.buffers[1].reach, Reach::kOneKernel);
}

// A kernel `b` makes a buffer of the size of `a`'s. `between` comes next, and then a free of that size.
Labels live_after_one_free(const std::function<void(AgentJob&)>& between) {
  AgentJob job;
  job.log().bfc("AllocateRaw GPU_0_bfc  256 0x10000");
  start_kernel(job, kPoolThread, "a");
  job.log().bfc("AllocateRaw GPU_0_bfc  1024 0x100000");
  start_kernel(job, kPoolThread, "b");
  job.log().bfc("AllocateRaw GPU_0_bfc  1024 0x200000");
  between(job);
  job.log().bfc("DeallocateRaw GPU_0_bfc 1024");
  const mlog::Run run = job.replay();
  Labels live;
  for (const Buffer& buffer : run.lifetimes.buffers) {
    if (buffer.freed == kNever && buffer.requested == kKiB) live.emplace_back((*run.names)[buffer.kernel]);
  }
  return live;
}

TEST(PlaceFinder, AKernelKeepsItsOnlyBufferAndFreesItsInput) {
  EXPECT_EQ(live_after_one_free([](AgentJob&) {}), Labels{"b"});
}

TEST(PlaceFinder, AKernelFreesItsOwnInputThoughAnotherBufferIsNewer) {
  for (const char* inputs : {"a", "a:1", "unknown, a", "a, ^b"})
    EXPECT_EQ(live_after_one_free([&](AgentJob& job) { start_kernel(job, kPoolThread, "c", inputs); }), Labels{"b"});
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { start_kernel(job, kPoolThread, "c", "^a"); }), Labels{"a"});
}

TEST(PlaceFinder, AKernelThatWorksInPlaceKeepsItsFirstInput) {
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { start_kernel(job, kPoolThread, "c", "b, a"); }), Labels{"b"});
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { start_kernel(job, kPoolThread, "c", "a, b"); }), Labels{"a"});
}

TEST(PlaceFinder, AKernelThatLeavesNoBufferHandsOnItsInput) {
  const Labels live = live_after_one_free([](AgentJob& job) {
    start_kernel(job, kPoolThread, "reshape", "a");
    job.log().bfc("AllocateRaw GPU_0_bfc  512 0x300000").bfc("DeallocateRaw GPU_0_bfc 512");
    start_kernel(job, kInputThread, "c", "reshape");
  });
  EXPECT_EQ(live, Labels{"b"});
}

TEST(PlaceFinder, AKernelFreesItsScratchThenItsInputAndKeepsItsOutput) {
  const auto make_two = [](AgentJob& job) {
    start_kernel(job, kPoolThread, "c", "a");
    job.log().bfc("AllocateRaw GPU_0_bfc  1024 0x300000").bfc("AllocateRaw GPU_0_bfc  1024 0x400000");
  };
  EXPECT_EQ(live_after_one_free(make_two), (Labels{"a", "b", "c"}));
  const Labels after_two = live_after_one_free([&](AgentJob& job) {
    make_two(job);
    job.log().bfc("DeallocateRaw GPU_0_bfc 1024");
  });
  EXPECT_EQ(after_two, (Labels{"b", "c"}));
}

TEST(PlaceFinder, AnyOtherFreeIsTakenForThatOfTheNewestBuffer) {
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { job.log().bfc("AllocateRaw GPU_0_bfc  512 0x300000"); }),
            Labels{"a"});
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { start_kernel(job, kPoolThread, "c"); }), Labels{"a"});
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { job.log().in_thread(kInputThread); }), Labels{"a"});
  EXPECT_EQ(live_after_one_free([](AgentJob& job) { job.begin("Identity", "job.py:3"); }), Labels{"a"});
}

TEST(PlaceFinder, AnEagerOpNamesWhatItsThreadAllocatesUntilItEnds) {
  AgentJob job;
  job.begin("MatMul", "job.py:3", R"(layer: "dense")").allocate(kKiB);
  job.end().allocate(kKiB);
  EXPECT_EQ(labels_of(job), (Labels{"MatMul|job.py:3|dense", "(unnamed 1.00 KiB)||"}));
}

TEST(PlaceFinder, TwoCallsOfOneHelperKeepTheirOwnCallers) {
  AgentJob job;
  for (const char* caller : {R"(caller: "job.py:7")", R"(caller: "job.py:8" caller: "main.py:1")"})
    job.begin("MatMul", "job.py:3", caller).allocate(kKiB);
  const mlog::Run run = job.replay();
  EXPECT_EQ((*run.names)[run.lifetimes.buffers[0].callers], Labels{"job.py:7"});
  EXPECT_EQ((*run.names)[run.lifetimes.buffers[1].callers], (Labels{"job.py:8", "main.py:1"}));
}

TEST(PlaceFinder, AResultKeepsItsOpWhenItIsPassedToAFunction) {
  AgentJob job;
  const AgentJob::Tensor result = job.keep("__inference_compiled_7", "job.py:3");
  job.begin("__inference_step_9", "job.py:4").log().in_step(kCall).output("x", result.id, kKiB, result.address);
  EXPECT_EQ(labels_of(job), Labels{"compiled|job.py:3|"});
}

TEST(PlaceFinder, AKernelIsFoundThroughTheCallsAndLoopsThatWereInlined) {
  AgentJob job;
  add_node(job, "while_body_1", "while/MatMul", job.site("MatMul", "job.py:5"));
  add_node(job, "__inference_inner_2", "while", job.site("While", "job.py:4"), R"(callee: "while_body_1")");
  add_node(job, "__inference_other_3", "MatMul", job.site("MatMul", "job.py:20"));
  add_node(job, "__inference_step_4", "MatMul", job.site("MatMul", "job.py:8"));
  add_node(job, "__inference_step_4", "PartitionedCall", job.site("PartitionedCall", "job.py:9"),
           R"(callee: "__inference_inner_2")");
  job.begin("__inference_step_4", "job.py:12").log().in_thread(kPoolThread);
  job.allocate_in("MatMul", kCall);
  job.allocate_in("PartitionedCall/while/body/_17/while/MatMul", kCall);
  job.allocate_in("ArithmeticOptimizer/new", kCall);
  EXPECT_EQ(labels_of(job), (Labels{"MatMul|job.py:8|", "PartitionedCall/while/body/_17/while/MatMul|job.py:5|",
                                    "ArithmeticOptimizer/new|job.py:12|"}));
}

TEST(PlaceFinder, TheInputPipelineIsNotTakenForTheRunningFunction) {
  AgentJob job;
  add_node(job, "__inference_Dataset_map_f_1", "mul", job.site("Mul", "job.py:2"));
  add_node(job, "__inference_step_2", "mul", job.site("Mul", "job.py:8"));
  job.begin("MakeIterator", "job.py:11").end().begin("__inference_step_2", "job.py:12");
  job.log().in_thread(kInputThread).in_step(kCall - 1).output("args_0", 0, 4);
  job.allocate_in("mul", kCall - 1);
  job.allocate_in("Unknown", -6);
  EXPECT_EQ(labels_of(job), (Labels{"mul|job.py:2|", "Unknown|job.py:11|"}));
}

TEST(PlaceFinder, AFunctionThatCallsItselfEndsTheSearch) {
  AgentJob job;
  add_node(job, "__inference_f_1", "a", job.site("If", ""), R"(callee: "__inference_f_1" callee: "__inference_f_1")");
  std::string kernel;
  for (int i = 0; i < 200; ++i) kernel += "a/";
  job.begin("__inference_f_1", "job.py:2").allocate_in(kernel + "b", kCall);
  EXPECT_EQ(labels_of(job), Labels{kernel + "b|job.py:2|"});
}

TEST(AgentFacts, SizesAreBroughtWithinBounds) {
  AgentJob job;
  job.log().fact("host_memory { resident_bytes: 9223372036854775807 anonymous_bytes: -5 }");
  job.log().fact("variable { id: 1 bytes: -1 }");
  const AgentReport agent = job.replay().agent;
  EXPECT_EQ(agent.peak_rss, kMaxBytes);
  EXPECT_TRUE(agent.host_samples.empty());
  EXPECT_EQ(agent.variables.at(0).bytes, 0);
}

TEST(IdCount, AnIdThatAThreadPassedOverIsAnotherThreads) {
  IdCount ids;
  ids.run_ahead(ids.next(1), 2, 1);
  EXPECT_EQ(ids.next(1), 3);
  EXPECT_EQ(ids.next(2), 1);
  EXPECT_EQ(ids.next(2), 4);
}

// Another thread drew id 1, and writes its line last. Until then the two eager results pass for 1 and 2.
TEST(IdCount, AFreeByAnIdThatIsOneShortIsMendedWhenTheAddressIsUsedAgain) {
  LogBuilder log;
  log.on("gpu").in_thread(1).bfc("AllocateRaw gpu  512 0x1000").bfc("AllocateRaw gpu  512 0x2000");
  log.free(2).bfc("DeallocateRaw gpu 512").bfc("AllocateRaw gpu  256 0x1000");
  const mlog::Run run = log.replay();
  EXPECT_EQ(top_account(run).live, 512 + 256);
}

}  // namespace
}  // namespace mlog
