// Recording a job: what goes in, and what comes of it. The rest of this folder serves `record_job`.
#pragma once

#include <sys/types.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/pattern.h"
#include "io/input.h"
#include "model/notice.h"
#include "tf/logging.h"

namespace mlog {

struct RecordingOptions {
  std::vector<std::string> command;
  std::string path;
  LoggingOptions logging{};
  bool agent = true;
  bool xla_dump = true;
  std::optional<Pattern> step_marker{};
  std::optional<size_t> stop_after{};  // Steps.
  std::optional<Bytes> max_size{};     // Only for a regular file.
};

// Why a process that runs a framework is not recorded. For the middle two, it lacks the agent as well.
enum class Miss : uint8_t { kNoAgent, kRedirected, kLoggingOff, kNoChannel };

// Why a recording stops before its job does.
enum class NoRoom : uint8_t { kOnDisk, kInBound, kFoldFailed };

// What the user should hear while the job still runs.
class RecordingListener {
 public:
  virtual ~RecordingListener() = default;
  // The job goes on, unrecorded.
  virtual void on_write_error(const Error& error) = 0;
  virtual void on_no_room(NoRoom why) = 0;
  virtual void on_no_xla_dumps(const Error& error) = 0;
  virtual void on_hook_failure(const seen::HookOff& failure) = 0;
  // Ops are running, and no allocator traces them.
  virtual void on_missing_trace() = 0;
  // Only the first is told of.
  virtual void on_missed_process(pid_t process, Miss how) = 0;
  virtual void on_waiting_for(std::span<const pid_t> workers) = 0;
};

struct Recording {
  CaptureEnd end;
  std::string stopped_loop{};  // The line of the loop that --stop-after ended, if the agent found it.
  int64_t records = 0;
  int64_t trace_events = 0;
  int64_t traced_allocations = 0;
  int64_t ops = 0;
  int64_t host_samples = 0;
  bool died_before_any_op = false;  // A process was killed, while its RSS rose.
  int64_t steps = 0;                // At markers.
  int64_t failures = 0;
  int64_t memory_warnings = 0;
  int64_t processes = 0;
  bool saw_full_trace = false;
  bool saw_channel = false;
  bool saw_agent = false;
  bool saw_jax = false;  // It needs no trace.
  bool told_of_missing_trace = false;
  bool aborted_by_records = false;
  bool interrupted = false;  // Ctrl-C reached us, and ended the job.
  bool kept_old_file = false;
  bool whole = true;  // False if writing failed on the way.
  bool has_written = false;
  std::optional<NoRoom> no_room{};
  bool missed_a_process = false;
  bool left_worker_running = false;
  std::vector<pid_t> left_running{};
  std::shared_ptr<Input> input{};  // To read it back by. Null unless it is a regular file.

  bool saw_memory() const { return records + traced_allocations + failures + memory_warnings + host_samples > 0; }
  // If not, a later command would read an older file, or an empty one.
  bool has_result() const { return saw_memory() && has_written; }
};

class CannotStart : public Error {
 public:
  CannotStart(const std::string& program, int code)
      : Error("cannot run {}: {}. There is no shell here: name the program, as in `-- python train.py`.", program,
              describe_errno(code)),
        code_(code) {}
  // As a shell gives it.
  int exit_status() const { return code_ == ENOENT ? kNotFoundStatus : kCannotRunStatus; }

 private:
  static constexpr int kNotFoundStatus = 127;
  static constexpr int kCannotRunStatus = 126;

  int code_;
};

// Runs the command, and writes its memory log as it comes.
Recording record_job(const RecordingOptions& options, RecordingListener& listener);

}  // namespace mlog
