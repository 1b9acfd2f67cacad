#include "capture/running_job.h"

#include <algorithm>
#include <utility>

#include "capture/proc_files.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;

// For a job that saves a checkpoint when it is told to end.
constexpr auto kTimeToEnd = 10s;
// For workers to follow their launcher, once the user has asked for the end.
constexpr auto kTimeToFollow = 2s;
// A command that is still running this long after a signal has handled it, and goes on.
constexpr auto kTimeToSurvive = 60s;
// Looking through all processes is not free, and most stragglers end at once.
constexpr auto kLookEvery = 200ms;
constexpr auto kSilentWait = 2s;

// As SIGHUP is under nohup. It still reaches us, since we have it blocked.
bool is_ignored(int signal) {
  struct sigaction action {};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

RunningJob::RunningJob(const std::vector<std::string>& command, const Environment& environment, JobOutput& output,
                       JobSignals& signals, RecordingListener& listener, StageOf stage_of)
    : output_(output),
      signals_(signals),
      listener_(listener),
      stage_of_(std::move(stage_of)),
      child_(command, environment, output, signals),
      recorded_at_(Clock::now()),
      child_seen_at_(recorded_at_) {
  output.wake_for(signals.descriptor());
}

bool RunningJob::goes_on(int64_t recorded) {
  for (const ReceivedSignal& signal : signals_.take()) pass_on(signal);
  const Clock::time_point now = Clock::now();
  if (kill_at_ && now >= *kill_at_) {
    send_to_all(SIGKILL);
    kill_at_ = Clock::time_point::max();
  }
  if (std::exchange(recorded_, recorded) != recorded) recorded_at_ = now;
  if (child_.end()) return output_.is_open() && waits_for_stragglers(now);
  if (now - signalled_at_ > kTimeToSurvive) ending_signal_ = 0;
  child_seen_at_ = now;
  return true;
}

bool RunningJob::waits_for_stragglers(Clock::time_point now) {
  if (now < std::max(look_at_, child_seen_at_ + kLookEvery)) return true;
  look_at_ = now + kLookEvery;
  stragglers_.clear();
  std::vector<pid_t> workers;
  ProcessStage furthest = ProcessStage::kUnknown;
  for (const pid_t process : processes_writing_to(output_.stderr_file())) {
    ProcessStage& stage = stragglers_[process] = stage_of_(process);
    if (stage == ProcessStage::kUnknown && is_python(process)) stage = ProcessStage::kRunsPython;
    if (stage == ProcessStage::kShowsMemory) workers.push_back(process);
    furthest = std::max(furthest, stage);
  }
  if (ending_signal_ != 0) return now < std::max(signalled_at_, child_seen_at_) + kTimeToFollow;
  const bool is_long_wait = !workers.empty() && !kill_at_ && now - child_seen_at_ > kSilentWait;
  if (is_long_wait && !std::exchange(has_told_of_waiting_, true)) listener_.on_waiting_for(workers);
  return is_worth_waiting_for(furthest, now - std::max(recorded_at_, child_seen_at_));
}

bool RunningJob::has_workers() const {
  return std::ranges::any_of(stragglers_, [](const auto& each) { return each.second == ProcessStage::kShowsMemory; });
}

void RunningJob::pass_on(const ReceivedSignal& signal) {
  if (signal.number == SIGWINCH) return output_.follow_window_size();
  if (signal.number != SIGUSR1 && signal.number != SIGUSR2 && !is_ignored(signal.number)) {
    ending_signal_ = signal.number;
    signalled_at_ = Clock::now();
  }
  std::vector<pid_t> targets{child_.pid()};
  // Without their launcher, the workers are the job.
  if (child_.end()) {
    targets = processes_writing_to(output_.stderr_file());
    std::erase_if(targets, [&](pid_t process) { return stage_of_(process) != ProcessStage::kShowsMemory; });
    // They may have had the signal before we did, and be gone.
    const bool had_workers = !targets.empty() || has_workers();
    if (had_workers && ending_signal_ != 0) has_cut_workers_short_ = true;
  }
  for (const pid_t process : targets) {
    const bool has_had_it = signal.reached_group && ::getpgid(process) == ::getpgrp();
    if (!has_had_it) ::kill(process, signal.number);
  }
}

void RunningJob::stop() {
  if (kill_at_) return;
  kill_at_ = Clock::now() + kTimeToEnd;
  send_to_all(SIGTERM);
}

void RunningJob::send_to_all(int signal) {
  child_.send(signal);
  for (const pid_t process : processes_writing_to(output_.stderr_file())) {
    if (process != child_.pid()) ::kill(process, signal);
  }
}

void RunningJob::describe_end(Recording& recording) {
  recording.end = child_.end().value();
  // Only the workers were left to get the signal, so the command's own status would hide that it cut them short.
  const bool leaves_workers = output_.is_open() && has_workers();
  if ((has_cut_workers_short_ || leaves_workers) && recording.end.signal == 0)
    recording.end = {.signal = ending_signal_};
  if (kill_at_) recording.end = {};  // We ended it, so how it took that says nothing of the job.
  recording.interrupted = ending_signal_ == SIGINT && recording.end.signal == SIGINT;
  if (!output_.is_open()) return;
  for (const auto& [process, stage] : stragglers_) recording.left_running.push_back(process);
}

}  // namespace mlog
