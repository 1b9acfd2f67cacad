#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "capture/child_process.h"
#include "capture/recording.h"
#include "capture/stragglers.h"

namespace mlog {

// The command and whatever it starts: passes signals on to them, and decides when they are over.
class RunningJob {
 public:
  using RunsTensorFlow = std::function<bool(pid_t)>;

  RunningJob(const std::vector<std::string>& command, const Environment& environment, JobOutput& output,
             JobSignals& signals, RecordingListener& listener, RunsTensorFlow runs_tensorflow);

  // `recorded` is any count that goes up as the job is recorded.
  bool goes_on(int64_t recorded);
  // Ends all its processes. It takes effect once.
  void stop();
  // Once it is over.
  void describe_end(Recording& recording);

 private:
  using Clock = std::chrono::steady_clock;

  void pass_on(const ReceivedSignal& signal);
  void send_to_all(int signal);
  bool waits_for_stragglers(Clock::time_point now);

  JobOutput& output_;
  JobSignals& signals_;
  RecordingListener& listener_;
  RunsTensorFlow runs_tensorflow_;
  ChildProcess child_;
  std::vector<Straggler> stragglers_;
  int ending_signal_ = 0;  // One that asked us to end.
  int64_t recorded_ = 0;
  Clock::time_point active_at_;  // When the command last ran, or anything was recorded.
  Clock::time_point child_seen_at_;
  Clock::time_point signalled_at_;
  Clock::time_point look_at_;
  std::optional<Clock::time_point> kill_at_;
  bool has_cut_workers_short_ = false;
  bool has_told_of_waiting_ = false;
};

}  // namespace mlog
