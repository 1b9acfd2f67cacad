#include "record/running_job.h"

#include <algorithm>
#include <utility>

#include "record/proc_files.h"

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

RunningJob::RunningJob(ChildProcess& child, JobProcesses& processes, RecordingListener& listener, StageOf stage_of)
    : child_(child),
      processes_(processes),
      listener_(listener),
      stage_of_(std::move(stage_of)),
      recorded_at_(Clock::now()),
      child_seen_at_(recorded_at_) {}

bool RunningJob::goes_on(int64_t recorded) {
  const Clock::time_point now = Clock::now();
  if (kill_at_ && now >= *kill_at_) {
    send_to_all(SIGKILL);
    kill_at_ = Clock::time_point::max();
  }
  if (std::exchange(recorded_, recorded) != recorded) recorded_at_ = now;
  if (child_.end()) return waits_for_stragglers(now);
  if (now - signalled_at_ > kTimeToSurvive) ending_signal_ = 0;
  child_seen_at_ = now;
  return true;
}

bool RunningJob::waits_for_stragglers(Clock::time_point now) {
  if (now < look_at_) return true;
  find_stragglers();
  // One look can miss a process that hands over to its child just then.
  if (stragglers_.empty()) return !std::exchange(was_last_look_empty_, true);
  was_last_look_empty_ = false;
  look_at_ = now + kLookEvery;
  if (now < child_seen_at_ + kLookEvery) return true;
  if (ending_signal_ != 0) return now < std::max(signalled_at_, child_seen_at_) + kTimeToFollow;
  const TimeWaited waited{now - child_seen_at_, now - std::max(recorded_at_, child_seen_at_)};
  const bool is_long_wait = !workers().empty() && !kill_at_ && waited.in_all > kSilentWait;
  if (is_long_wait && !std::exchange(has_told_of_waiting_, true)) listener_.on_waiting_for(workers());
  return std::ranges::any_of(stragglers_, [&](const auto& each) { return is_worth_waiting_for(each.second, waited); });
}

void RunningJob::find_stragglers() {
  stragglers_.clear();
  for (const pid_t process : processes_.look()) {
    ProcessStage stage = stage_of_(process);
    if (stage == ProcessStage::kUnknown && is_python(process)) stage = ProcessStage::kRunsPython;
    stragglers_[process] = {stage, processes_.attachment_of(process)};
  }
}

std::vector<pid_t> RunningJob::workers() const {
  std::vector<pid_t> found;
  for (const auto& [process, straggler] : stragglers_) {
    if (straggler.stage == ProcessStage::kShowsMemory && straggler.attachment != Attachment::kDaemon)
      found.push_back(process);
  }
  return found;
}

void RunningJob::pass_on(const ReceivedSignal& signal) {
  if (signal.number != SIGUSR1 && signal.number != SIGUSR2 && !is_ignored(signal.number)) {
    ending_signal_ = signal.number;
    signalled_at_ = Clock::now();
  }
  std::vector<pid_t> targets{child_.pid()};
  // Without their launcher, the workers are the job.
  if (child_.end()) {
    // They may have had the signal before we did, and be gone.
    const bool had_workers = !workers().empty();
    find_stragglers();
    targets = workers();
    if ((had_workers || !targets.empty()) && ending_signal_ != 0) has_cut_workers_short_ = true;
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
  find_stragglers();
  for (const auto& [process, each] : stragglers_) {
    const bool is_meant_to_stay = each.attachment == Attachment::kDaemon && each.stage != ProcessStage::kShowsMemory;
    if (process != child_.pid() && !is_meant_to_stay) ::kill(process, signal);
  }
}

void RunningJob::describe_end(Recording& recording) {
  recording.end = child_.end().value();
  // Only the workers were left to get the signal, so the command's own status would hide that it cut them short.
  if ((has_cut_workers_short_ || !workers().empty()) && ending_signal_ != 0 && recording.end.signal == 0)
    recording.end = {.signal = ending_signal_};
  if (kill_at_) recording.end = {};  // We ended it, so how it took that says nothing of the job.
  recording.interrupted = ending_signal_ == SIGINT && recording.end.signal == SIGINT;
  for (const auto& [process, each] : stragglers_) {
    if (each.stage == ProcessStage::kShowsMemory && !kill_at_) recording.left_worker_running = true;
    // No one expects ssh's daemon to be recorded.
    if (each.attachment != Attachment::kDaemon || each.stage != ProcessStage::kUnknown)
      recording.left_running.push_back(process);
  }
}

}  // namespace mlog
