// Runs the user's command so that it cannot tell us from a shell: it gets each signal once, and ends as it would have.
// The job is over when the command has ended and no process that it left behind is worth waiting for.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/file_descriptor.h"
#include "record/processes.h"
#include "record/recording.h"

namespace mlog {

struct ReceivedSignal {
  int number;
  bool reached_group;  // Every process in our process group has had it too.
};

// While this lives, the signals that are meant for the job do not act on us, but wait to be taken.
class JobSignals {
 public:
  JobSignals();
  JobSignals(const JobSignals&) = delete;
  JobSignals& operator=(const JobSignals&) = delete;
  ~JobSignals();

  // It becomes readable when there is something to take, or a child has ended.
  int descriptor() const { return descriptor_.get(); }
  const sigset_t& mask_before() const { return mask_before_; }
  std::vector<ReceivedSignal> take();

 private:
  void read_pending(std::vector<ReceivedSignal>& received);
  void start_witness();
  void end_witness();

  sigset_t mask_before_{};
  FileDescriptor descriptor_;
  // A signal does not say whether it was sent to us or to our whole group. So an idle process stands in the group
  // with the same signals blocked, and is asked whether it has the signal too.
  pid_t witness_ = 0;
  FileDescriptor witness_input_;
};

// What the command gets in place of ours. -1 leaves a stream alone.
struct JobStreams {
  int out = -1;
  int err = -1;
};

// Without a shell. Throws CannotStart.
pid_t start_command(std::vector<std::string> command, const Environment& environment, JobStreams streams,
                    const JobSignals& signals);

// How near a process has come to being a worker.
enum class ProcessStage : uint8_t { kUnknown, kRunsPython, kImportsFramework, kShowsMemory };

// A process of the job that is still running after the command itself has ended.
struct Straggler {
  ProcessStage stage;
  Attachment attachment;
};

struct TimeWaited {
  std::chrono::steady_clock::duration in_all;
  std::chrono::steady_clock::duration since_recorded;  // At most as long.
};

// Whether to go on recording for its sake.
bool is_worth_waiting_for(Straggler straggler, TimeWaited waited);

// The command and whatever it starts: passes signals on to them, and decides when they are over.
class RunningJob {
 public:
  // As far as the job's lines show it.
  using StageOf = std::function<ProcessStage(pid_t)>;

  RunningJob(pid_t command, JobProcesses& processes, RecordingListener& listener, StageOf stage_of);

  void pass_on(const ReceivedSignal& signal);
  // `recorded` is any count that goes up as the job is recorded.
  bool goes_on(int64_t recorded);
  // Ends all its processes, but for daemons that use no TensorFlow. It takes effect once.
  void stop();
  std::chrono::steady_clock::duration time_since_recorded() const { return Clock::now() - recorded_at_; }
  // Once it is over.
  void describe_end(Recording& recording);

 private:
  using Clock = std::chrono::steady_clock;

  bool has_command_ended();
  void send_to_all(int signal);
  void find_stragglers();
  std::vector<pid_t> workers() const;
  bool waits_for_stragglers(Clock::time_point now);

  pid_t command_;
  std::optional<CaptureEnd> command_end_;
  JobProcesses& processes_;
  RecordingListener& listener_;
  StageOf stage_of_;
  std::map<pid_t, Straggler> stragglers_;
  int ending_signal_ = 0;  // One that asked us to end.
  int64_t recorded_ = 0;
  Clock::time_point recorded_at_;
  Clock::time_point command_seen_at_;
  Clock::time_point signalled_at_;
  Clock::time_point look_at_;
  std::optional<Clock::time_point> kill_at_;
  bool was_last_look_empty_ = false;
  bool has_cut_workers_short_ = false;
  bool has_told_of_waiting_ = false;
};

}  // namespace mlog
