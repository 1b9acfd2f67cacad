#include "capture/child_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <span>
#include <thread>

#include "base/text.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kPipeSize = 1 << 20;
constexpr int kSmallRead = kPipeSize / 32;
// How long a process that the child left behind may keep the pipes open.
constexpr auto kGrace = 500ms;

int checked(int result) {
  if (result < 0) throw Error("cannot prepare to run the command: {}.", describe_errno(errno));
  return result;
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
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
  const int code = posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, c_strings(command).data(),
                                c_strings(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw CannotStart(command[0], code);
  return pid;
}

}  // namespace

CannotStart::CannotStart(const std::string& program, int code)
    : Error("cannot run {}: {}. There is no shell here: name the program, as in `-- python train.py`.", program,
            describe_errno(code)),
      code_(code) {}

int CannotStart::exit_status() const {
  constexpr int kNotFoundStatus = 127;
  constexpr int kCannotRunStatus = 126;
  if (code_ == ENOENT) return kNotFoundStatus;
  return kCannotRunStatus;
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = take_until(value, '=');
    environment.emplace(name, value);
  }
  return environment;
}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const Environment& environment, StdoutMode mode)
    : lockstep_(mode == StdoutMode::kApart), poller_(checked(::epoll_create1(EPOLL_CLOEXEC))), buffer_(kPipeSize) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) sigaddset(&handled, signal);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // Were it ignored, the exit status would be lost.
  ::pthread_sigmask(SIG_BLOCK, &handled, &old_mask_);
  signals_ = FileDescriptor(checked(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)));
  watch(signals_.get(), EPOLLIN);

  const FileDescriptor err = open_pipe(Channel::kStderr);
  FileDescriptor own_out;
  if (mode == StdoutMode::kApart) own_out = open_pipe(Channel::kStdout);
  const FileDescriptor& out = mode == StdoutMode::kMerged ? err : own_out;
  pid_ = spawn(command, environment, out.get(), err.get(), old_mask_);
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
  pipe_of(channel) = FileDescriptor(ends[0]);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  if (lockstep_) {
    ::fcntl(ends[0], F_SETPIPE_SZ, 1);
    watch(ends[0], EPOLLIN | EPOLLET);
  } else {
    ::fcntl(ends[0], F_SETPIPE_SZ, kPipeSize);
    watch(ends[0], EPOLLIN);
  }
  return FileDescriptor(ends[1]);
}

FileDescriptor& ChildProcess::pipe_of(Channel channel) {
  if (channel == Channel::kStdout) return stdout_pipe_;
  return stderr_pipe_;
}

void ChildProcess::watch(int descriptor, uint32_t events) {
  epoll_event event{events, {.fd = descriptor}};
  checked(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, descriptor, &event));
}

std::optional<CaptureEnd> ChildProcess::pump(std::chrono::milliseconds timeout, const OutputHandler& on_output) {
  std::array<epoll_event, 3> events{};
  const int ready = ::epoll_wait(poller_.get(), events.data(), events.size(), static_cast<int>(timeout.count()));
  std::vector<Channel> closing;
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(ready, 0)))) {
    if (event.data.fd == signals_.get()) {
      take_signals();
      continue;
    }
    const Channel channel = event.data.fd == stdout_pipe_.get() ? Channel::kStdout : Channel::kStderr;
    read_pipe(channel, on_output);
    if ((event.events & EPOLLHUP) != 0) closing.push_back(channel);
  }
  for (const Channel channel : closing) {
    while (read_pipe(channel, on_output)) {
    }
  }
  if (!end_) return std::nullopt;
  const bool all_read = !stderr_pipe_.is_open() && !stdout_pipe_.is_open();
  if (all_read || Clock::now() > give_up_at_) return end_;
  return std::nullopt;
}

bool ChildProcess::read_pipe(Channel channel, const OutputHandler& on_output) {
  const ssize_t size = ::read(pipe_of(channel).get(), buffer_.data(), buffer_.size());
  if (size == 0) stop_reading(channel);
  if (size <= 0) return false;
  on_output(channel, {buffer_.data(), static_cast<size_t>(size)});
  // Waking for each line would cost the job a core. A pause lets lines gather, and the pipe has room for them.
  if (!lockstep_ && size < kSmallRead && !end_) std::this_thread::sleep_for(1ms);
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
  if (WIFSIGNALED(status)) {
    end_ = CaptureEnd{.signal = WTERMSIG(status)};
  } else {
    end_ = CaptureEnd{.exit_code = WEXITSTATUS(status)};
  }
  give_up_at_ = Clock::now() + kGrace;
}

}  // namespace mlog
