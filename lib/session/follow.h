// A log while it is written. Each byte is read once, into one replay, and an update is a snapshot of that.
//
// It all happens on the caller's thread. The readers pull their bytes, so the updates are made where they ask for more,
// which is when they have handed on all that they had.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "session/session.h"

namespace mlog {

constexpr std::chrono::seconds kUsualIdleTime{5};

struct FollowOptions {
  std::string path;
  LogOptions log{};
  std::chrono::milliseconds interval{1000};    // Between updates, at least.
  std::chrono::seconds idle = kUsualIdleTime;  // A file that shows no writer has ended once it has not grown for this.
};

enum class LogState : uint8_t { kRunning, kEnded, kRecorderDied };

struct Update {
  std::vector<SessionPtr> sessions;  // One for each process, or the one that the options pick. They have no totals.
  LogState state = LogState::kRunning;

  // Of the process that has got furthest.
  std::optional<int64_t> step() const;
};

enum class Activity : uint8_t {
  kAwaitsFile,
  kReads,          // What was there before.
  kAwaitsRecords,  // Or more of them.
  kAwaitsNextJob,  // The recording is whole, and a recorder has the file.
};

// Either may throw, to stop.
class FollowListener {
 public:
  virtual ~FollowListener() = default;
  // Several times a second, except during an update.
  virtual void on_tick(Activity activity) = 0;
  virtual void on_update(const Update& update) = 0;
};

// Returns the last update, which the listener does not get. Throws Error as Session::open() does.
Update follow_log(const FollowOptions& options, FollowListener& listener);

// What shows whether more will be written to a file.
struct WriterSigns {
  std::optional<bool> is_locked = false;  // Absent: the file system cannot tell.
  bool was_locked = false;
  bool is_recording = false;
  bool has_end = false;  // Of its recording.
  bool is_open_for_writing = false;
  bool has_grown = false;
  std::chrono::steady_clock::duration idle_time{};
};

enum class Writer : uint8_t {
  kAtWork,
  kUnseen,  // The file is new, but may well be finished.
  kGone,
};

Writer judge_writer(const WriterSigns& signs, std::chrono::seconds idle_limit);

// An update costs as much as the replay has state, so those of a long job come less often.
std::chrono::steady_clock::duration pause_after_update(std::chrono::steady_clock::duration cost,
                                                       std::chrono::milliseconds interval);

}  // namespace mlog
