#include "record/job.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/variant.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;

// A scheduler, or `timeout`, signals the processes of a job one after another.
constexpr auto kTimeToReachGroup = 50ms;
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

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  std::ranges::transform(strings, std::back_inserter(pointers), [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

JobSignals::JobSignals() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGCHLD, SIGWINCH, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2})
    sigaddset(&handled, signal);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, the exit status would be lost.
  descriptor_ = FileDescriptor(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!descriptor_.is_open()) throw Error("cannot prepare to run the command: {}.", describe_errno(errno));
  ::pthread_sigmask(SIG_BLOCK, &handled, &mask_before_);
  start_witness();
}

JobSignals::~JobSignals() {
  end_witness();
  ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

std::vector<ReceivedSignal> JobSignals::take() {
  std::vector<ReceivedSignal> received;
  read_pending(received);
  if (std::ranges::all_of(received, [](const ReceivedSignal& each) { return each.number == SIGWINCH; }))
    return received;
  std::this_thread::sleep_for(kTimeToReachGroup);
  read_pending(received);
  for (ReceivedSignal& each : received) {
    if (witness_ != 0 && has_pending_signal(witness_, each.number)) each.reached_group = true;
  }
  // Its signals stay pending for good.
  end_witness();
  start_witness();
  return received;
}

void JobSignals::read_pending(std::vector<ReceivedSignal>& received) {
  signalfd_siginfo info{};
  while (::read(descriptor_.get(), &info, sizeof info) == sizeof info) {
    const auto number = static_cast<int>(info.ssi_signo);
    if (number == SIGCHLD || std::ranges::count(received, number, &ReceivedSignal::number) > 0) continue;
    const bool from_terminal = info.ssi_code == SI_KERNEL && number != SIGHUP;
    received.push_back({number, from_terminal || number == SIGWINCH});
  }
}

// `cat` ends by itself if we are killed, and `pkill memlog` does not match it. Without it, every signal is passed on.
void JobSignals::start_witness() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const FileDescriptor input(ends[0]);
  witness_input_ = FileDescriptor(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, input.get(), stream);
  }
  std::string program = "cat";
  const std::array<char*, 2> arguments{program.data(), nullptr};
  if (::posix_spawnp(&witness_, "cat", &actions, nullptr, arguments.data(), environ) != 0) witness_ = 0;
  posix_spawn_file_actions_destroy(&actions);
}

void JobSignals::end_witness() {
  if (witness_ == 0) return;
  ::kill(witness_, SIGKILL);
  ::waitpid(std::exchange(witness_, 0), nullptr, 0);
}

pid_t start_command(std::vector<std::string> command, const Environment& environment, JobStreams streams,
                    const JobSignals& signals) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.out >= 0) posix_spawn_file_actions_adddup2(&actions, streams.out, STDOUT_FILENO);
  if (streams.err >= 0) posix_spawn_file_actions_adddup2(&actions, streams.err, STDERR_FILENO);
  sigset_t ignored_by_us;
  sigemptyset(&ignored_by_us);
  sigaddset(&ignored_by_us, SIGPIPE);
  sigaddset(&ignored_by_us, SIGXFSZ);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &signals.mask_before());
  posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int code = posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, c_strings(command).data(),
                                c_strings(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw CannotStart(command[0], code);
  return pid;
}

// A worker that has just been started takes a while to reach each next stage. ssh's daemon, or TensorBoard, never will.
bool is_worth_waiting_for(Straggler straggler, TimeWaited waited) {
  constexpr std::chrono::seconds kTimeToStartPython{3};
  constexpr std::chrono::seconds kTimeToReachImport{10};
  constexpr std::chrono::seconds kTimeToRunAnOp{30};
  constexpr std::chrono::seconds kTimeToShutDown{3};
  // A daemon is meant to outlive the command, so it gets only the time to show whether it is a worker. A notebook's
  // kernel looks like a daemon too, while it shuts down.
  if (straggler.attachment == Attachment::kDaemon) {
    if (straggler.stage == ProcessStage::kImportsFramework) return waited.in_all < kTimeToRunAnOp;
    return straggler.stage != ProcessStage::kUnknown && waited.in_all < kTimeToShutDown;
  }
  switch (straggler.stage) {
    case ProcessStage::kUnknown:
      return waited.since_recorded < kTimeToStartPython;
    case ProcessStage::kRunsPython:
      return waited.since_recorded < kTimeToReachImport;
    case ProcessStage::kImportsFramework:
      return waited.since_recorded < kTimeToRunAnOp;
    case ProcessStage::kShowsMemory:
      // A server that the command has left in the background may idle for good.
      return straggler.attachment == Attachment::kSharesOutput || waited.since_recorded < kTimeToRunAnOp;
  }
  unreachable();
}

RunningJob::RunningJob(pid_t command, JobProcesses& processes, RecordingListener& listener, StageOf stage_of)
    : command_(command),
      processes_(processes),
      listener_(listener),
      stage_of_(std::move(stage_of)),
      recorded_at_(Clock::now()),
      command_seen_at_(recorded_at_) {}

bool RunningJob::has_command_ended() {
  int status = 0;
  rusage usage{};
  if (!command_end_ && ::wait4(command_, &status, WNOHANG, &usage) == command_) {
    command_end_ =
        WIFSIGNALED(status) ? CaptureEnd{.signal = WTERMSIG(status)} : CaptureEnd{.exit_code = WEXITSTATUS(status)};
    // The highest of the command and of all below it that were waited for, however briefly they lived.
    command_end_->peak_rss = usage.ru_maxrss * kKiB;
  }
  return command_end_.has_value();
}

bool RunningJob::goes_on(int64_t recorded) {
  const Clock::time_point now = Clock::now();
  if (kill_at_ && now >= *kill_at_) {
    send_to_all(SIGKILL);
    kill_at_ = Clock::time_point::max();
  }
  if (std::exchange(recorded_, recorded) != recorded) recorded_at_ = now;
  if (has_command_ended()) return waits_for_stragglers(now);
  if (now - signalled_at_ > kTimeToSurvive) ending_signal_ = 0;
  command_seen_at_ = now;
  return true;
}

bool RunningJob::waits_for_stragglers(Clock::time_point now) {
  if (now < look_at_) return true;
  find_stragglers();
  // One look can miss a process that hands over to its child just then.
  if (stragglers_.empty()) return !std::exchange(was_last_look_empty_, true);
  was_last_look_empty_ = false;
  look_at_ = now + kLookEvery;
  if (now < command_seen_at_ + kLookEvery) return true;
  if (ending_signal_ != 0) return now < std::max(signalled_at_, command_seen_at_) + kTimeToFollow;
  const TimeWaited waited{now - command_seen_at_, now - std::max(recorded_at_, command_seen_at_)};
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
  std::vector<pid_t> targets{command_};
  // Without their launcher, the workers are the job.
  if (has_command_ended()) {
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
  if (!command_end_) ::kill(command_, signal);
  find_stragglers();
  for (const auto& [process, each] : stragglers_) {
    const bool is_meant_to_stay = each.attachment == Attachment::kDaemon && each.stage != ProcessStage::kShowsMemory;
    if (process != command_ && !is_meant_to_stay) ::kill(process, signal);
  }
}

void RunningJob::describe_end(Recording& recording) {
  recording.end = command_end_.value();
  // Only the workers were left to get the signal, so the command's own status would hide that it cut them short.
  if ((has_cut_workers_short_ || !workers().empty()) && ending_signal_ != 0 && recording.end.signal == 0)
    recording.end = {.signal = ending_signal_};
  if (kill_at_) recording.end = {};  // We ended it, so how it took that says nothing of the job.
  recording.end.peak_rss = command_end_.value().peak_rss;
  recording.interrupted = ending_signal_ == SIGINT && recording.end.signal == SIGINT;
  for (const auto& [process, each] : stragglers_) {
    if (each.stage == ProcessStage::kShowsMemory && !kill_at_) recording.left_worker_running = true;
    // No one expects ssh's daemon to be recorded.
    if (each.attachment != Attachment::kDaemon || each.stage != ProcessStage::kUnknown)
      recording.left_running.push_back(process);
  }
}

}  // namespace mlog
