#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "record/child_process.h"
#include "record/job_processes.h"
#include "record/recording.h"

namespace mlog {

// The command and whatever it starts: passes signals on to them, and decides when they are over.
class RunningJob {
 public:
  // As far as the job's lines show it.
  using StageOf = std::function<ProcessStage(pid_t)>;

  RunningJob(ChildProcess& child, JobProcesses& processes, RecordingListener& listener, StageOf stage_of);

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

  void send_to_all(int signal);
  void find_stragglers();
  std::vector<pid_t> workers() const;
  bool waits_for_stragglers(Clock::time_point now);

  ChildProcess& child_;
  JobProcesses& processes_;
  RecordingListener& listener_;
  StageOf stage_of_;
  std::map<pid_t, Straggler> stragglers_;
  int ending_signal_ = 0;  // One that asked us to end.
  int64_t recorded_ = 0;
  Clock::time_point recorded_at_;
  Clock::time_point child_seen_at_;
  Clock::time_point signalled_at_;
  Clock::time_point look_at_;
  std::optional<Clock::time_point> kill_at_;
  bool was_last_look_empty_ = false;
  bool has_cut_workers_short_ = false;
  bool has_told_of_waiting_ = false;
};

}  // namespace mlog
