// A replay gives its state at any moment, and goes on unharmed.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <functional>

#include "formats/read_log.h"
#include "replay/replay.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

// All that a run says, with names in place of their ids.
std::string spelled_out(const mlog::Run& run) {
  const Names& names = *run.names;
  std::string text;
  const auto line = [&](const auto&... figures) {
    ((text += fmt::format("{} ", figures)), ...);
    text += '\n';
  };
  const auto add_histories = [&](const Histories& histories) {
    for (const History* history : {&histories.by_step, &histories.by_stretch}) {
      for (const LevelPoint& point : history->points) line(point.place, point.requested, point.buffers);
    }
  };
  line(run.process, run.number, run.run_count, run.input.memory_records, run.input.trace_events, run.steps.end_time);
  for (const AllocatorId id : run.accounts.reported) {
    const Account& account = run.accounts[id];
    line(names[id], account.live, account.peak.bytes, account.peak.time, account.totals.bytes, account.ids.seen);
    for (const Segment& segment : account.history.segments) line(segment.span, segment.peak, segment.allocated);
  }
  for (const Buffer& buffer : run.lifetimes.buffers) {
    line(buffer.id, buffer.bytes, buffer.born, buffer.freed, buffer.owner, buffer.site, names[buffer.kernel],
         names[buffer.place].source, names[buffer.block].parts.size(), static_cast<int>(buffer.reach));
  }
  for (const Site& site : run.lifetimes.sites) add_histories(site.histories);
  for (const auto& [size, histories] : run.lifetimes.sizes) add_histories(histories);
  for (const Span& span : run.steps.spans) line(span.step_id, span.first, span.last, span.function);
  for (const Step& step : run.steps.list) line(step.number, step.span);
  for (const HostSample& sample : run.agent.host_samples) line(sample.time, sample.in_pools);
  for (const HolderScan& scan : run.agent.scans) line(scan.time, scan.holdings.size());
  for (const JobVariable& variable : run.agent.variables) line(variable.name, variable.life.first, variable.life.last);
  for (const LoggedFailure& logged : run.failures) line(logged.run, logged.time, logged.live.size());
  for (const Warning& warning : run.warnings) line(static_cast<int>(warning.anomaly), warning.count);
  return text;
}

std::string spelled_out(const std::vector<mlog::Run>& runs) {
  std::string text;
  for (const mlog::Run& run : runs) text += spelled_out(run);
  return text;
}

struct AllocationCount final : BufferObserver {
  void on_allocate(const Buffer& /*buffer*/, const Moment& /*moment*/) override { ++count; }
  void on_free(const Buffer& /*buffer*/, const Moment& /*moment*/) override {}
  void on_amend(const Buffer& /*before*/, const Buffer& /*after*/, const Moment& /*moment*/) override {}
  void on_wrong_guess(const Buffer& /*freed*/, const Buffer& /*survivor*/, const Moment& /*moment*/) override {}
  int64_t count = 0;
};

// Replays the first `length` records and notices of a log, and takes a snapshot after every `period` of them.
struct CutReplay final : RecordSink {
  CutReplay(std::string_view log, int64_t cut_at, int64_t every) : length(cut_at), period(every) {
    read_log(std::make_unique<MemorySource>(log), "log", {}, *this);
    result = spelled_out(std::move(replay).finish({}));
  }

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) take([&] { replay.on_record(record); });
  }
  void on_notice(Notice notice) override {
    take([&] { replay.on_notice(std::move(notice)); });
  }
  void take(const std::function<void()>& deliver) {
    if (taken == length) return;
    deliver();
    if (++taken % period == 0) snapshots.push_back(spelled_out(replay.snapshot()));
  }

  int64_t length;
  int64_t period;
  int64_t taken = 0;
  AllocationCount observer;
  Replay replay{{}, std::make_shared<Names>(), [this](int64_t) { return BookOptions{.observers = {&observer}}; }};
  std::vector<std::string> snapshots;
  std::string result;
};

void expect_true_snapshots(std::string_view log, int64_t count) {
  const CutReplay plain(log, kNever, kNever);
  ASSERT_GT(plain.taken, count);
  const int64_t period = plain.taken / count;
  const CutReplay watched(log, kNever, period);
  // Not EXPECT_EQ, which would print megabytes.
  EXPECT_TRUE(watched.result == plain.result);
  EXPECT_EQ(watched.observer.count, plain.observer.count);
  int64_t length = 0;
  for (const std::string& snapshot : watched.snapshots) {
    length += period;
    EXPECT_TRUE(snapshot == CutReplay(log, length, kNever).result) << "after " << length;
  }
}

TEST(Snapshot, EqualsTheReplayOfTheLogCutThereAndChangesNothing) {
  for (const char* name :
       {"agent/keras-fit.pb.zst", "agent/threaded-server.pb.zst", "agent/two-workers.pb.zst",
        "agent/out-of-memory.pb.zst", "fitting/dense-xla-8.pb.zst", "fitting/conv-graph-32.pb.zst",
        "tf114-graph-leak.bare.pb", "tf219-keras-clean-traced.log.gz", "tf219-oom-fragmented.log.gz"}) {
    SCOPED_TRACE(name);
    expect_true_snapshots(first_bytes_of(name, 4 * kMiB), 7);
  }
}

TEST(Snapshot, SettlesTheDoubtAboutAnotherRunWithoutSettlingItForTheReplay) {
  LogBuilder log;
  for (int run = 0; run < 2; ++run) {
    for (int64_t id = 1; id <= 30; ++id) log.in_step(-1000 - id).allocate("a", id, 8);
    log.allocate("a", 1, 8);
    for (int64_t id = 31; id <= 50; ++id) log.in_step(-1000 - id).allocate("a", id, 8);
  }
  ASSERT_EQ(log.replay().run_count, 2);
  expect_true_snapshots(log.text(), 100);
}

}  // namespace
}  // namespace mlog
