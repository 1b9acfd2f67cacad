#include "record/job_signals.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <string>
#include <thread>

#include "base/error.h"
#include "record/proc_files.h"

namespace mlog {
namespace {

// A scheduler, or `timeout`, signals the processes of a job one after another.
constexpr std::chrono::milliseconds kTimeToReachGroup{50};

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

}  // namespace mlog
