#include "session/follow.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "formats/read_log.h"
#include "io/file_descriptor.h"
#include "io/output.h"
#include "replay/replay.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

using std::chrono::seconds;

TEST(Follow, TheLockDecidesWhereThereIsOne) {
  const seconds idle = kUsualIdleTime;
  EXPECT_EQ(judge_writer({.is_locked = true, .has_end = true, .idle_time = seconds(999)}, idle), Writer::kAtWork);
  EXPECT_EQ(judge_writer({.was_locked = true, .is_recording = true, .has_grown = true}, idle), Writer::kGone);
  EXPECT_EQ(judge_writer({.is_recording = true, .has_end = true}, idle), Writer::kGone);
}

TEST(Follow, NoRecorderIsGivenUpOnAFileSystemWithoutLocks) {
  WriterSigns signs{.is_locked = std::nullopt, .is_recording = true, .idle_time = seconds(999)};
  EXPECT_EQ(judge_writer(signs, kUsualIdleTime), Writer::kAtWork);
  signs.has_end = true;
  EXPECT_EQ(judge_writer(signs, kUsualIdleTime), Writer::kGone);
}

TEST(Follow, AnyOtherFileEndsWhenItIsClosedAndIdle) {
  const seconds idle = kUsualIdleTime;
  EXPECT_EQ(judge_writer({.is_open_for_writing = true, .idle_time = seconds(999)}, idle), Writer::kAtWork);
  EXPECT_EQ(judge_writer({.has_grown = true, .idle_time = seconds(1)}, idle), Writer::kAtWork);
  EXPECT_EQ(judge_writer({.idle_time = seconds(1)}, idle), Writer::kUnseen);
  EXPECT_EQ(judge_writer({.has_grown = true, .idle_time = idle}, idle), Writer::kGone);
}

TEST(Follow, CostlyUpdatesComeLessOften) {
  EXPECT_EQ(pause_after_update(std::chrono::milliseconds(3), seconds(1)), seconds(1));
  EXPECT_EQ(pause_after_update(seconds(2), seconds(1)), seconds(38));
}

// Gives a few bytes at a time, as a file does that is being written.
class Trickle final : public ByteSource {
 public:
  Trickle(
      std::string_view bytes, size_t most, std::function<void()> at_end = [] {})
      : source_(bytes), most_(most), at_end_(std::move(at_end)) {}

  size_t read(std::span<char> buffer) override {
    const size_t size = source_.read(buffer.first(std::min(buffer.size(), most_)));
    if (size == 0) std::exchange(at_end_, [] {})();
    return size;
  }
  bool is_live() const override { return true; }

 private:
  MemorySource source_;
  size_t most_;
  std::function<void()> at_end_;
};

TEST(Follow, ALogReadsTheSameHoweverItsBytesArrive) {
  for (const char* name : {"manual/leaking.pb.zst", "tf114-graph-leak.bare.pb", "tf219-oom-fragmented.log.gz"}) {
    const std::string bytes = first_bytes_of(name, 4 * kMiB);
    const mlog::Run whole = replay_bytes(bytes);
    for (const size_t most : {1U, 7U, 1000U}) {
      const mlog::Run run = replay(std::make_unique<Trickle>(bytes, most), name, {}, std::make_shared<Names>());
      EXPECT_EQ(run.input.all_records(), whole.input.all_records()) << name << most;
      EXPECT_EQ(peak_bytes(run), peak_bytes(whole));
      EXPECT_EQ(run.failures.size(), whole.failures.size());
      EXPECT_EQ(run.warnings.size(), whole.warnings.size());
    }
  }
}

TEST(Follow, NoReaderKeepsRecordsBackWhileItWaits) {
  const std::string text = LogBuilder().step(1).allocate("op", 1, 100).step(2).allocate("op", 2, 100).text();
  for (const Compression compression : {Compression::kNone, Compression::kGzip, Compression::kZstd}) {
    std::string bytes;
    if (const auto compressor = make_compressor(compression)) compressor->compress(text, Flush::kSync, bytes);
    if (bytes.empty()) bytes = text;
    Replay replay({}, std::make_shared<Names>());
    int64_t records = 0;
    const auto look = [&] { records = replay.snapshot().front().input.memory_records; };
    read_log(std::make_unique<Trickle>(bytes, kMiB, look), "log", {}, replay);
    EXPECT_EQ(records, 4);
  }
}

// A recording, as text, of so many steps.
std::string recording_of(int64_t steps) {
  LogBuilder log;
  log.fact(R"(capture_start { command: "python" })");
  for (int64_t step = 1; step <= steps; ++step) log.step(step).allocate("op", step, 100);
  return log.text();
}

// Plays a recorder whose folded file lags behind at first. It acts only once the follower has asked for more.
class LaggingRecorder final : public FollowListener {
 public:
  explicit LaggingRecorder(std::string path) : path_(std::move(path)) { replace_with(recording_of(6)); }

  void on_update(const Update& update) override { steps.push_back(update.step().value_or(0)); }
  void on_tick(Activity activity) override {
    if (activity != Activity::kAwaitsRecords) return;
    ++waits_;
    if (waits_ == 1) replace_with(recording_of(3));
    if (waits_ == 2) replace_with(recording_of(9));
    if (steps.back() == 9) file_.close();
  }

  std::vector<int64_t> steps;

 private:
  void replace_with(std::string_view content) {
    std::string name = path_ + "XXXXXX";
    FileDescriptor next(::mkstemp(name.data()));
    mark_as_being_written(next.get());
    write_fully(next.get(), content);
    std::filesystem::rename(name, path_);
    file_ = std::move(next);
  }

  std::string path_;
  FileDescriptor file_;
  int waits_ = 0;
};

TEST(Follow, AFoldingTakesNoStepBack) {
  const std::string path = testing::TempDir() + "memlog-follow-" + std::to_string(::getpid());
  LaggingRecorder recorder(path);
  const Update last = follow_log({.path = path, .interval = {}}, recorder);
  std::filesystem::remove(path);
  EXPECT_THAT(recorder.steps, testing::ElementsAre(6, 9));
  EXPECT_EQ(last.state, LogState::kRecorderDied);
}

}  // namespace
}  // namespace mlog
