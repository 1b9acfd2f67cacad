#include <fmt/format.h>
#include <gtest/gtest.h>

#include "record/job.h"
#include "record/launch.h"
#include "record/line_filter.h"
#include "record/process_router.h"
#include "record/recording_file.h"
#include "support/log_builder.h"
#include "tf/device.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

std::string logged(char severity, std::string_view text, std::string_view thread = "    4321") {
  return fmt::format("2025-01-01 00:00:00.000001: {}{} {}\n", severity, thread, text);
}

std::string shown_of(const std::vector<std::string>& lines, UsersSettings settings = {}) {
  LineFilter filter(settings, true);
  std::string shown;
  for (const std::string& line : lines) filter.add(line, 0, shown);
  filter.finish(false, shown);
  return shown;
}

TEST(LineFilter, AMessageLosesItsThreadIdUnlessTheUserAskedForIt) {
  EXPECT_EQ(shown_of({logged('W', "a.cc:1] 7 things")}), logged('W', "a.cc:1] 7 things", ""));
  EXPECT_EQ(shown_of({logged('W', "a.cc:1] x")}, {.thread_ids = true}), logged('W', "a.cc:1] x"));
}

TEST(LineFilter, AProgressBarStaysWhenAFactFollowsItOnItsLine) {
  EXPECT_EQ(
      shown_of({"\r3/9 [=>__MEMLOG_RECORD__ thread: 1 op_end { }\n", "[1,0]<stderr>:__MEMLOG_RECORD__ op_end { }\n"}),
      "\r3/9 [=>");
}

TEST(LineFilter, EveryLineOfTheTraceIsHidden) {
  EXPECT_EQ(shown_of({logged('I', "bfc_allocator.h:9] Inserting new region"),
                      logged('I', "bfc_allocator.cc:9] Deallocate region"),
                      logged('I', "executor.cc:9] Process node: 1 step 2 {{node a}} = B[]()"),
                      logged('W', "propagator_debug_utils.cc:9]     Active Node: 1")}),
            "");
}

TEST(LineFilter, AHiddenMessageTakesItsFurtherLinesAlong) {
  const std::vector<std::string> lines{logged('I', "a.cc:1] aborting"), "\t [[{{node GetNext}}]]\n", "epoch 2\n",
                                       "\t [[1]]\n"};
  EXPECT_EQ(shown_of(lines, {.quiet_level = 1}), "epoch 2\n\t [[1]]\n");
}

// Writes down the process of each record, and of each fact of the agent's.
class ProcessLog final : public RecordSink {
 public:
  void on_records(std::span<const Record> records) override { seen.append(records.size(), process_); }
  void on_notice(Notice notice) override {
    if (const auto* next = std::get_if<ProcessSwitch>(&notice)) process_ = static_cast<char>('0' + next->process);
    if (std::holds_alternative<AgentFact>(notice)) seen += fmt::format("(fact of {})", process_);
  }

  std::string seen;

 private:
  char process_ = '1';
};

TEST(ProcessRouter, NumbersProcessesAsTheyShowMemory) {
  ProcessLog sink;
  ProcessRouter router(std::nullopt, sink, [](ChannelId, const AgentFact&) {});
  for (const ChannelId channel : {1U, 2U, 3U}) {
    router.open(channel);
    router.add_lines(channel, LogBuilder().fact("agent_start { }").text());
  }
  // A thread's id says nothing of its process.
  for (const ChannelId channel : {3U, 2U, 2U, 3U}) router.add_lines(channel, LogBuilder().in_thread(7).free(1).text());
  router.finish();
  EXPECT_EQ(sink.seen, "(fact of 1)1(fact of 2)221");
  EXPECT_EQ(router.process_count(), 2);
}

TEST(ProcessRouter, AnErrorThatIsAlsoRelayedMakesNoProcessOfItsOwn) {
  ProcessLog sink;
  ProcessRouter router(std::nullopt, sink, [](ChannelId, const AgentFact&) {});
  for (const ChannelId channel : {kRelayedLines, 1U}) {
    router.open(channel);
    router.add_lines(channel,
                     "MemoryError: Unable to allocate 1.00 PiB for an array with shape (7,) and data type int8\n");
  }
  router.finish();
  EXPECT_EQ(router.process_count(), 1);
}

TEST(Stragglers, OnlyAWorkerWithTheJobsOutputIsWaitedForWithoutEnd) {
  using namespace std::chrono_literals;
  for (const auto& [stage, patience] :
       {std::pair(ProcessStage::kUnknown, 3s), std::pair(ProcessStage::kRunsPython, 10s),
        std::pair(ProcessStage::kImportsFramework, 30s), std::pair(ProcessStage::kShowsMemory, 30s)}) {
    EXPECT_TRUE(is_worth_waiting_for({stage, Attachment::kSharesSession}, {99h, patience - 1s}));
    EXPECT_FALSE(is_worth_waiting_for({stage, Attachment::kSharesSession}, {99h, patience}));
    EXPECT_FALSE(is_worth_waiting_for({stage, Attachment::kDaemon}, {patience, 0s}));
  }
  EXPECT_TRUE(is_worth_waiting_for({ProcessStage::kShowsMemory, Attachment::kSharesOutput}, {99h, 99h}));
  EXPECT_TRUE(is_worth_waiting_for({ProcessStage::kShowsMemory, Attachment::kDaemon}, {1s, 1s}));
}

TEST(Transport, StandardErrorIsReadOnlyWhereTheAgentMayBeKeptOut) {
  for (const char* launch :
       {"python -u train.py", "pytest -x -s", "uv run train.py -E", "python -m pip -I", "$PYTHON -W ignore a.py",
        "export PYTHONPATH=src:${PYTHONPATH:-}\npython3.10 a.py", "mpirun -n 2 python a.py", "#!/usr/bin/env python3",
        "PYTHONPATH := $(PYTHONPATH):src\n\tpython a.py", "python -I a.py \\\n >log 2>&1"})
    EXPECT_EQ(choose_transport(launch, true), Transport::kChannels) << launch;
  for (const char* launch :
       {"./server", "rm a 2>/dev/null; python -I a.py", "python3 -u -sE a.py", "python -X dev -S a.py",
        "python3.7 a.py", "srun python a.py", "mpirun -H a,b python a.py"})
    EXPECT_EQ(choose_transport(launch, true), Transport::kBoth) << launch;
}

TEST(Transport, ALauncherThatSetsTheSearchPathGetsTheAgentAnotherWay) {
  for (const std::string launch : {"PYTHONPATH=. python a.py", "unset PYTHONPATH\npytest",
                                   "PYTHONPATH=${PYTHONPATH:-src} python a.py", "PYTHONPATH ?= src\n\tpython a.py"}) {
    EXPECT_EQ(choose_transport(launch, true), Transport::kPreloadedChannels) << launch;
    EXPECT_EQ(choose_transport(launch, false), Transport::kStandardError) << launch;
    EXPECT_EQ(choose_transport("LD_PRELOAD=a.so " + launch, true), Transport::kStandardError) << launch;
  }
}

TEST(Transport, DoesNotGoByAScriptsOwnArguments) {
  EXPECT_EQ(choose_transport(describe_launch({"/none/python", "a.py", "--launcher", "srun", "PYTHONPATH=x"}), true),
            Transport::kChannels);
}

TEST(Device, AGpuMustNotBeHiddenAndItsAllocatorMayHaveNoTrace) {
  EXPECT_EQ(device_for(nullptr, nullptr), Device::kGpu);
  for (const char* visible : {"1,0", " 0", "GPU-8f6", "MIG-8f6"})
    EXPECT_EQ(device_for(visible, ""), Device::kGpu) << visible;
  for (const char* visible : {"", "-1,0", "none"}) EXPECT_EQ(device_for(visible, nullptr), Device::kCpu) << visible;
  EXPECT_EQ(device_for(nullptr, "cuda_malloc_async"), Device::kUntracedGpu);
}

using Words = std::vector<std::string>;

TEST(Secrets, AreHiddenByTheirNames) {
  EXPECT_EQ(without_secrets({"a", "--token", "x", "-password", "-x", "--apiKey=x y", "AWS_SECRET_ACCESS_KEY=x",
                             "+wandb.api_key=x", "--auth", "--lr", "1"}),
            (Words{"a", "--token", "***", "-password", "***", "--apiKey=***", "AWS_SECRET_ACCESS_KEY=***",
                   "+wandb.api_key=***", "--auth", "--lr", "1"}));
  const Words harmless{"--tokenizer", "bert", "--keypoints", "17", "--path", "a", "ssh://git@h/r"};
  EXPECT_EQ(without_secrets(harmless), harmless);
}

TEST(Secrets, AreHiddenHoweverTheyAreSpelled) {
  for (const char* word : {"pg://me@corp.com:SECRET@h", "os.environ['HF_TOKEN']='SECRET'", "--api-keys=SECRET",
                           R"({"api_keys": ["SECRET", "SECRET"]})", "--tokenValue=SECRET", "a --pw SECRET",
                           "https://h/a?sig=SECRET", "run(['--token', 'SECRET'])", "GITHUB_PAT=SECRET"})
    EXPECT_EQ(without_secrets({word})[0].find("SECRET"), std::string::npos) << word;
}

TEST(Secrets, AreHiddenInsideAWord) {
  EXPECT_EQ(without_secrets({"sh", "-c", "KEY=x python a.py"}), (Words{"sh", "-c", "KEY=*** python a.py"}));
  EXPECT_EQ(without_secrets({"cd a; HF_TOKEN='x y' python a.py --db-password \"x y\" --lr 1", "--db=pg://me:x@x@h/d",
                             "https://x@h/r?a=1&token=x&b=2", R"({"api_key": "x", "lr": 1})", "Authorization: Bearer x",
                             "--env=API_KEY=x"}),
            (Words{"cd a; HF_TOKEN=*** python a.py --db-password *** --lr 1", "--db=pg://me:***@h/d",
                   "https://***@h/r?a=1&token=***&b=2", R"({"api_key": *** "lr": 1})", "Authorization: *** ***",
                   "--env=API_KEY=***"}));
}

// One letter for each thing in the log: a Dump, a Reassurance, an allocation, or a hundred (A).
bool last_dump_is_refusal(std::string_view log, bool job_failed = false, bool traced = true) {
  RefusalJudge judge;
  for (const char letter : log) {
    if (letter == 'D') judge.on_dump();
    if (letter == 'R') judge.on_reassurance();
    if (letter == 'a' || letter == 'A') judge.on_records({.traced_allocations = letter == 'a' ? 1 : 100});
  }
  if (traced) judge.note_trace();
  return judge.is_refusal(judge.dump_count() - 1, job_failed);
}

TEST(Refusals, AReassuranceBesideADumpSettlesItOnlyWithTheTraceOn) {
  EXPECT_TRUE(last_dump_is_refusal("RD"));
  EXPECT_TRUE(last_dump_is_refusal("DRa"));
  EXPECT_FALSE(last_dump_is_refusal("RDaDA"));
  EXPECT_FALSE(last_dump_is_refusal("RD", false, false));
}

TEST(Refusals, AfterTheTenthItTakesAJobThatGoesOn) {
  const std::string ten = "RDaRDaRDaRDaRDaRDaRDaRDaRDaRDa";
  EXPECT_TRUE(last_dump_is_refusal(ten + "Da"));
  EXPECT_FALSE(last_dump_is_refusal(ten + "D"));
  EXPECT_FALSE(last_dump_is_refusal(ten + "Da", true));
  EXPECT_TRUE(last_dump_is_refusal(ten + "DA", true));
}

TEST(Refusals, ARequestThatTheAllocatorWaitedForIsNone) {
  const auto is_refusal_after = [](int64_t seconds, bool is_folded = false) {
    RefusalJudge judge;
    for (int64_t i = 0; i < kMostReassurances; ++i) judge.on_reassurance();
    judge.on_records({});
    judge.note_times(std::vector{Record{.kind = RecordKind::kTraceAllocation, .time_micros = 1}});
    judge.on_dump();
    if (is_folded) judge.forget_times();
    judge.note_times(std::vector{Record{.kind = RecordKind::kTraceAllocation, .time_micros = seconds * 1'000'000}});
    judge.on_records({.traced_allocations = 1});
    return judge.is_refusal(0, false);
  };
  EXPECT_TRUE(is_refusal_after(1));
  EXPECT_TRUE(is_refusal_after(60, true));
  EXPECT_FALSE(is_refusal_after(10));
}

}  // namespace
}  // namespace mlog
