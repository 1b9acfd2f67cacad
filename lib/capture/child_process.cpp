#include "capture/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <span>
#include <thread>

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr uint32_t kSignalTag = 2;
constexpr int kPipeSize = 1 << 20;
// How long a process that the child left behind may keep the pipes open.
constexpr auto kGrace = 500ms;

int checked(int result) {
  if (result < 0) throw Error("cannot prepare to run the command: {}.", describe_errno(errno));
  return result;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  std::ranges::transform(strings, std::back_inserter(pointers), [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

// `out` is -1 to leave standard output alone.
pid_t spawn(std::vector<std::string> command, const Environment& environment, int out, int err, const sigset_t& mask) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (out >= 0) posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
  sigset_t ignored_by_us;
  sigemptyset(&ignored_by_us);
  sigaddset(&ignored_by_us, SIGPIPE);
  sigaddset(&ignored_by_us, SIGXFSZ);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int code = posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, pointers_to(command).data(),
                                pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw CannotStart(command[0], code);
  return pid;
}

}  // namespace

CannotStart::CannotStart(const std::string& program, int code)
    : Error("cannot run {}: {}. There is no shell here: name the program, as in `-- python train.py`.", program,
            describe_errno(code)),
      exit_status(code == ENOENT ? 127 : 126) {}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const Environment& environment, StdoutMode mode)
    : lockstep_(mode == StdoutMode::kApart), poller_(checked(::epoll_create1(EPOLL_CLOEXEC))), buffer_(kPipeSize) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) sigaddset(&handled, signal);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, the exit status would be lost.
  ::pthread_sigmask(SIG_BLOCK, &handled, &old_mask_);
  signals_ = FileDescriptor(checked(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)));
  watch(signals_.get(), EPOLLIN, kSignalTag);

  const FileDescriptor err = open_pipe(Channel::kStderr);
  const FileDescriptor out = mode == StdoutMode::kApart ? open_pipe(Channel::kStdout) : FileDescriptor();
  pid_ = spawn(command, environment, mode == StdoutMode::kMerged ? err.get() : out.get(), err.get(), old_mask_);
}

ChildProcess::~ChildProcess() { ::pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr); }

// Two ordinary pipes lose the order between their writes. In lockstep each holds one write at a time (a packet
// pipe of one page), and edge-triggered epoll reports them in the order in which they were filled.
FileDescriptor ChildProcess::open_pipe(Channel channel) {
  std::array<int, 2> ends{};
  if (!lockstep_ || ::pipe2(ends.data(), O_CLOEXEC | O_DIRECT) != 0) {
    lockstep_ = false;
    checked(::pipe2(ends.data(), O_CLOEXEC));
  }
  pipes_.at(static_cast<size_t>(channel)) = FileDescriptor(ends[0]);
  ::fcntl(ends[0], F_SETPIPE_SZ, lockstep_ ? 1 : kPipeSize);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  watch(ends[0], lockstep_ ? EPOLLIN | EPOLLET : EPOLLIN, static_cast<uint32_t>(channel));
  return FileDescriptor(ends[1]);
}

void ChildProcess::watch(int descriptor, uint32_t events, uint32_t tag) {
  epoll_event event{events, {.u32 = tag}};
  checked(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, descriptor, &event));
}

std::optional<CaptureEnd> ChildProcess::pump(std::chrono::milliseconds timeout, const OutputHandler& on_output) {
  std::array<epoll_event, 3> events{};
  const int ready = ::epoll_wait(poller_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  std::vector<Channel> closing;
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(ready, 0)))) {
    if (event.data.u32 == kSignalTag) {
      take_signals();
      continue;
    }
    const auto channel = static_cast<Channel>(event.data.u32);
    read_pipe(channel, on_output);
    if ((event.events & EPOLLHUP) != 0) closing.push_back(channel);
  }
  for (const Channel channel : closing) {
    while (read_pipe(channel, on_output)) {
    }
  }
  if (!end_) return std::nullopt;
  const bool all_read = std::ranges::none_of(pipes_, &FileDescriptor::is_open);
  return all_read || Clock::now() > give_up_at_ ? end_ : std::nullopt;
}

bool ChildProcess::read_pipe(Channel channel, const OutputHandler& on_output) {
  const ssize_t size = ::read(pipes_.at(static_cast<size_t>(channel)).get(), buffer_.data(), buffer_.size());
  if (size == 0) stop_reading(channel);
  if (size <= 0) return false;
  on_output(channel, {buffer_.data(), static_cast<size_t>(size)});
  // Waking for each line would cost the job a core. A pause lets lines gather, and the pipe has room for them.
  if (!lockstep_ && size < kPipeSize / 32 && !end_) std::this_thread::sleep_for(1ms);
  return true;
}

void ChildProcess::take_signals() {
  signalfd_siginfo info{};
  while (::read(signals_.get(), &info, sizeof info) == sizeof info) {
    // The terminal sends Ctrl-C to the whole process group, and the child must not get it twice.
    const bool from_keyboard = info.ssi_code == SI_KERNEL && (info.ssi_signo == SIGINT || info.ssi_signo == SIGQUIT);
    if (info.ssi_signo != SIGCHLD && !from_keyboard && !end_) ::kill(pid_, static_cast<int>(info.ssi_signo));
  }
  int status = 0;
  if (end_ || ::waitpid(pid_, &status, WNOHANG) != pid_) return;
  end_ = WIFSIGNALED(status) ? CaptureEnd{0, WTERMSIG(status)} : CaptureEnd{WEXITSTATUS(status), 0};
  give_up_at_ = Clock::now() + kGrace;
}

}  // namespace mlog
