// An opened log. Every command gets one of these and puts its question to it.
//
// A log's steps are known only at its end, so some questions take a second pass over it. A command says what it will
// ask, and the passes follow from that here. Each finding, such as the leaks or the roles, is worked out when it is
// first needed and then kept, so all parts of an answer rest on the same ones.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/input.h"
#include "model/notice.h"
#include "model/run.h"
#include "replay/replay_options.h"
#include "session/selection.h"

namespace mlog {

class Session;

// How to read a log, and which of its runs.
struct LogOptions {
  ReadOptions read{};
  StepOptions steps{};
  std::optional<int64_t> run{};
  std::optional<int64_t> process{};
  bool strict = false;
};

// The file behind one session, or behind one for each of its processes.
struct Log {
  std::string path;
  LogOptions options{};
  std::function<Input::Progress()> begin_progress{};  // Called for each pass.
  Input input{path};
  std::shared_ptr<Names> names = std::make_shared<Names>();  // All passes share them, so that ids agree.
};
using LogPtr = std::shared_ptr<Log>;

// What a question cannot do without.
enum class Needs : uint8_t { kRecords, kRecordsOrFailures, kAnyLog };

// What has to be known of a question before the log is read.
struct Question {
  Filters filters{};
  Needs needs = Needs::kRecords;
  // With --step or --phase, a second pass seeks the peaks in those steps alone. A question that is not about peaks can
  // spare it.
  bool needs_peaks = true;
  size_t warm_up = 0;        // The peaks are sought only after so many steps.
  bool reads_again = false;  // The question calls replay_again(), so a pipe is kept in a temporary file.
  // Makes an observer that sees every buffer; Session::observer() gives it back afterwards. With --step it follows the
  // second pass, and gets those steps, which are valid only during that pass. Otherwise `steps` is null.
  std::function<std::unique_ptr<BufferObserver>(const Names& names, const Selection* steps)> observer{};
  bool observer_needs_events = true;  // Otherwise a fold tells it all that it needs.

  bool has_second_pass() const { return needs_peaks && filters.limit_time(); }
  bool rereads() const { return reads_again || has_second_pass() || warm_up > 0; }
};

// Findings and answers point into a session, so it stays where it is.
using SessionPtr = std::unique_ptr<Session>;

// One run of one process. It is for one thread at a time.
class Session {
 public:
  // All three throw Error for a log that lacks what the question needs. The last process, unless the options pick one.
  static SessionPtr open(const LogPtr& log, const Question& question);
  // Each process, in one pass.
  static std::vector<SessionPtr> open_each_process(const LogPtr& log, const Question& question);
  // The process that has the most of something. Among equals, it is the last.
  static SessionPtr open_process_with_most(const LogPtr& log, const Question& question,
                                           const std::function<Bytes(const Session&)>& measure);

  // A session for each of the runs that a whole pass has given, of a log with so many processes.
  static std::vector<SessionPtr> open_replayed(const LogPtr& log, std::vector<Run> runs, int64_t process_count);

  // For a run that is already there, such as a snapshot. Without a log there is no second pass.
  explicit Session(Run run, Filters filters = {}, LogPtr log = nullptr);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Run& run() const { return run_; }
  const Names& names() const { return *run_.names; }
  const Filters& filters() const { return filters_; }
  // Throws Error for a step or allocator that the run lacks.
  const Selection& selection() const;
  // Those of the run that bear on the selected allocators.
  Warnings warnings() const;

  // What `Find` makes of this session. It is called the first time only.
  template <auto Find>
  const auto& once() const {
    using Finding = decltype(Find(*this));
    static const char key{};
    std::shared_ptr<const void>& kept = findings_[&key];
    if (!kept) kept = std::make_shared<const Finding>(Find(*this));
    return *static_cast<const Finding*>(kept.get());
  }

  // The one that the question made; null if it made none of this kind.
  template <typename Observer>
  Observer* observer() const {
    return dynamic_cast<Observer*>(observer_.get());
  }
  // Another pass over this run, for observers that need to know its steps or its end beforehand.
  Run replay_again(std::vector<BufferObserver*> observers, TimeWindows peak_windows = {TimeWindow{}}) const;
  // This run again, with its peaks sought only in these steps and phases.
  SessionPtr with_peaks_in(const Filters& part) const;

  // What the user calls the log.
  const std::string& name() const { return name_; }
  // That, and which process this is of a recording with several.
  std::string title() const;
  void name_by_title() { name_ = title(); }
  // Known only for a recording that tells processes apart.
  std::optional<int64_t> process() const;
  // A command line to suggest, which selects this log, run and steps again.
  std::string command(std::string_view verb, std::string_view options = "") const;

 private:
  class FirstPass;

  static SessionPtr settle(SessionPtr whole, const Question& question);
  SessionPtr with_peaks_in(const Selection& steps, std::unique_ptr<BufferObserver> observer) const;
  SessionPtr with_peaks_in(TimeWindows windows, std::unique_ptr<BufferObserver> observer) const;

  Run run_;
  Filters filters_;
  LogPtr log_;
  std::string name_;
  std::unique_ptr<BufferObserver> observer_;
  RenamedBuffers renamed_;
  mutable std::optional<Selection> selection_;
  mutable std::map<const void*, std::shared_ptr<const void>> findings_;
};

std::vector<const Session*> sessions_in(std::span<const SessionPtr> opened);

// Hands on a log's records as they are, with no replay, and returns what was wrong with them.
Warnings copy_records(Log& log, RecordSink& sink);

}  // namespace mlog
