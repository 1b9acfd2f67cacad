#include "session/follow.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <variant>

#include "formats/read_log.h"
#include "io/growing_file.h"
#include "replay/replay.h"

namespace mlog {
namespace {

using Clock = GrowingFile::Clock;

constexpr std::chrono::milliseconds kTick{100};

// Unwinds the readers, so that they can begin at the top of the new content.
class FileChanged : public std::exception {};

// What the listener has been told, of this file or of one that it has replaced.
struct Told {
  Clock::time_point next_update{};
  std::optional<int64_t> step{};
  std::optional<std::vector<std::string>> command{};  // Of a recording.
};

BooksForProcess books_for_each_process(const LogOptions& options) {
  if (options.process || options.run) return nullptr;
  return [](int64_t /*process*/) { return BookOptions{}; };
}

bool has_something_to_show(const Run& run) {
  return !run.accounts.reported.empty() || !run.agent.host_samples.empty() || !run.failures.empty();
}

// One file, from its top until it ends or changes.
class Follower final : public RecordSink {
 public:
  Follower(GrowingFile& file, const FollowOptions& options, FollowListener& listener, Told& told)
      : file_(file),
        options_(options),
        listener_(listener),
        told_(told),
        log_(std::make_shared<Log>(
            Log{options.path, options.log, {}, Input::name_only(GrowingFile::name_of(options.path))})),
        replay_({options.log.read, options.log.steps, {}, options.log.run, options.log.process}, log_->names,
                books_for_each_process(options.log)) {}

  Update follow() && {
    ReadOptions reading = options_.log.read;
    reading.threads = 1;
    const ReadResult input = read_log(std::make_unique<Source>(*this), log_->input.name(), reading, *this);
    const int64_t process_count = replay_.process_count();
    return {Session::open_replayed(log_, std::move(replay_).finish(input), process_count),
            command_ && !has_end_ ? LogState::kRecorderDied : LogState::kEnded};
  }

  void on_records(std::span<const Record> records) override {
    has_news_ = true;
    replay_.on_records(records);
  }

  void on_notice(Notice notice) override {
    has_news_ = true;
    if (const auto* start = std::get_if<CaptureStart>(&notice)) {
      command_ = start->command;
      has_end_ = false;
    }
    if (std::holds_alternative<CaptureEnd>(notice)) has_end_ = true;
    replay_.on_notice(std::move(notice));
  }

 private:
  struct Source final : ByteSource {
    explicit Source(Follower& owner) : follower(owner) {}
    size_t read(std::span<char> buffer) override { return follower.read(buffer); }
    bool is_live() const override { return true; }

    Follower& follower;
  };

  size_t read(std::span<char> buffer) {
    while (!has_ended_) {
      if (!file_.is_drained()) tick(Activity::kReads);
      // Asked before the read, which then has the writer's last bytes, or sees the file that it has moved on to.
      const bool is_last = file_.is_drained() && !await_more();
      const size_t size = file_.read(buffer);
      if (file_.change() != GrowingFile::Change::kNone) throw FileChanged();
      if (size > 0) return size;
      has_ended_ = is_last;
    }
    return 0;
  }

  // False if no more will come.
  bool await_more() {
    const Writer writer = find_writer();
    if (writer == Writer::kGone) return false;
    // A whole recording gets no update yet. Either its last one is about to come, or it is an earlier job's.
    if (writer == Writer::kAtWork && !has_end_) update_if_due();
    tick(has_end_ && !file_.is_pipe() ? Activity::kAwaitsNextJob : Activity::kAwaitsRecords);
    file_.wait(kTick);
    return true;
  }

  Writer find_writer() {
    if (file_.is_pipe()) return file_.is_closed() ? Writer::kGone : Writer::kAtWork;
    const std::optional<bool> is_locked = file_.is_locked();
    was_locked_ = was_locked_ || is_locked == true;
    return judge_writer({.is_locked = is_locked,
                         .was_locked = was_locked_,
                         .is_recording = command_.has_value(),
                         .has_end = has_end_,
                         .is_open_for_writing = !was_locked_ && !has_end_ && file_.is_open_for_writing(),
                         .has_grown = file_.has_grown(),
                         .idle_time = file_.idle_time()},
                        options_.idle);
  }

  void tick(Activity activity) {
    const Clock::time_point now = Clock::now();
    if (now < next_tick_) return;
    next_tick_ = now + kTick / 2;
    listener_.on_tick(activity);
  }

  void update_if_due() {
    const Clock::time_point start = Clock::now();
    if (!has_news_ || start < told_.next_update) return;
    has_news_ = false;
    const bool was_given = give_update();
    const Clock::time_point end = Clock::now();
    told_.next_update = end + pause_after_update(end - start, was_given ? options_.interval : kTick);
  }

  // False if there is nothing to tell yet.
  bool give_update() {
    std::vector<Run> runs = replay_.snapshot();
    if (std::ranges::none_of(runs, has_something_to_show)) return false;
    Update update;
    for (Run& run : runs) {
      // A snapshot is of a log that stops here, but this one goes on.
      std::erase_if(run.warnings, [](const Warning& warning) {
        return std::holds_alternative<seen::CutRecording>(warning.particulars);
      });
      update.sessions.push_back(std::make_unique<Session>(std::move(run), Filters{}, log_));
    }
    // The file that takes a recording's place may not yet have all of it.
    is_behind_ = is_behind_ && command_ && command_ == told_.command && update.step() < told_.step;
    if (is_behind_) return false;
    told_.step = update.step();
    told_.command = command_;
    listener_.on_update(update);
    return true;
  }

  GrowingFile& file_;
  const FollowOptions& options_;
  FollowListener& listener_;
  Told& told_;
  LogPtr log_;
  Replay replay_;
  std::optional<std::vector<std::string>> command_;  // Of a recording.
  bool has_end_ = false;
  bool was_locked_ = false;
  bool has_news_ = false;
  bool is_behind_ = true;
  bool has_ended_ = false;
  Clock::time_point next_tick_ = Clock::now() + kTick;
};

GrowingFile await_file(const std::string& path, FollowListener& listener) {
  for (;;) {
    if (std::optional<GrowingFile> file = GrowingFile::open(path)) return std::move(*file);
    listener.on_tick(Activity::kAwaitsFile);
    std::this_thread::sleep_for(kTick);
  }
}

}  // namespace

std::optional<int64_t> Update::step() const {
  std::optional<int64_t> furthest;
  for (const SessionPtr& session : sessions) {
    const std::vector<Step>& steps = session->run().steps.list;
    if (!steps.empty()) furthest = std::max<std::optional<int64_t>>(furthest, steps.back().last_number());
  }
  return furthest;
}

Writer judge_writer(const WriterSigns& signs, std::chrono::seconds idle_limit) {
  if (signs.is_locked == true) return Writer::kAtWork;
  if (signs.has_end || (signs.was_locked && signs.is_locked.has_value())) return Writer::kGone;
  if (signs.is_open_for_writing || (signs.is_recording && !signs.is_locked.has_value())) return Writer::kAtWork;
  if (signs.idle_time >= idle_limit) return Writer::kGone;
  return signs.has_grown || idle_limit > kUsualIdleTime ? Writer::kAtWork : Writer::kUnseen;
}

Clock::duration pause_after_update(Clock::duration cost, std::chrono::milliseconds interval) {
  constexpr int kRestForEachUpdate = 19;  // So they take a twentieth of a core.
  return std::max<Clock::duration>(interval, cost * kRestForEachUpdate);
}

Update follow_log(const FollowOptions& options, FollowListener& listener) {
  Told told;
  for (;;) {
    GrowingFile file = await_file(options.path, listener);
    // A pipe runs dry now and then even if it carries a finished log.
    if (file.is_pipe()) told.next_update = Clock::now() + options.interval;
    try {
      return Follower(file, options, listener, told).follow();
    } catch (const FileChanged&) {
      if (file.change() == GrowingFile::Change::kRewritten) told = {};  // By another job.
    }
  }
}

}  // namespace mlog
