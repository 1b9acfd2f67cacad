#include "record/job_output.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <span>
#include <thread>

#include "base/error.h"

namespace mlog {
namespace {

constexpr int kPipeSize = 1 << 20;

// Waking for each line would cost the job a core, so a small read is followed by a pause in which lines gather. It
// must be too short for the job to fill the room, of which a terminal has far less.
struct Pacing {
  ssize_t small_read;
  std::chrono::microseconds pause;
};
constexpr Pacing kPipePacing{kPipeSize / 32, std::chrono::microseconds(1000)};
constexpr Pacing kTerminalPacing{2048, std::chrono::microseconds(100)};

int checked(int result) {
  if (result < 0) throw Error("cannot prepare to run the command: {}.", describe_errno(errno));
  return result;
}

}  // namespace

JobOutput::JobOutput(StdoutMode mode)
    : mode_(mode),
      lockstep_(mode == StdoutMode::kApart),
      poller_(checked(::epoll_create1(EPOLL_CLOEXEC))),
      buffer_(kPipeSize) {
  if (!lockstep_) jobs_stderr_ = open_terminal();
  if (!jobs_stderr_.is_open()) jobs_stderr_ = open_pipe(Stream::kStderr);
  if (mode == StdoutMode::kApart) jobs_stdout_ = open_pipe(Stream::kStdout);
  checked(::fstat(jobs_stderr_.get(), &files_.emplace_back()));
  if (jobs_stdout_.is_open()) checked(::fstat(jobs_stdout_.get(), &files_.emplace_back()));
}

int JobOutput::jobs_stdout() const {
  if (mode_ == StdoutMode::kMerged) return jobs_stderr_.get();
  return jobs_stdout_.get();
}

void JobOutput::close_jobs_ends() {
  jobs_stderr_.close();
  jobs_stdout_.close();
}

// Two ordinary pipes lose the order between their writes. In lockstep each holds one write at a time (a packet
// pipe of one page), and edge-triggered epoll reports them in the order in which they were filled.
FileDescriptor JobOutput::open_pipe(Stream stream) {
  std::array<int, 2> ends{};
  if (!lockstep_ || ::pipe2(ends.data(), O_CLOEXEC | O_DIRECT) != 0) {
    lockstep_ = false;
    checked(::pipe2(ends.data(), O_CLOEXEC));
  }
  end_of(stream) = FileDescriptor(ends[0]);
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

// Progress bars and colours depend on it. Not open if our own standard error is no terminal, or none can be had.
FileDescriptor JobOutput::open_terminal() {
  termios settings{};
  if (::tcgetattr(STDERR_FILENO, &settings) != 0) return {};
  FileDescriptor ours(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 64> name{};
  if (!ours.is_open() || ::unlockpt(ours.get()) != 0 || ::ptsname_r(ours.get(), name.data(), name.size()) != 0)
    return {};
  FileDescriptor jobs(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  settings.c_oflag &= ~static_cast<tcflag_t>(OPOST);  // The real terminal translates the line ends.
  if (!jobs.is_open() || ::tcsetattr(jobs.get(), TCSANOW, &settings) != 0) return {};
  stderr_ = std::move(ours);
  is_terminal_ = true;
  follow_window_size();
  watch(stderr_.get(), EPOLLIN);
  return jobs;
}

void JobOutput::follow_window_size() const {
  winsize size{};
  if (is_terminal_ && ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) ::ioctl(stderr_.get(), TIOCSWINSZ, &size);
}

FileDescriptor& JobOutput::end_of(Stream stream) {
  if (stream == Stream::kStdout) return stdout_;
  return stderr_;
}

std::vector<int> JobOutput::descriptors_in_use() const {
  return {poller_.get(), stderr_.get(), STDERR_FILENO, stdout_.get(), stdout_.is_open() ? STDOUT_FILENO : -1};
}

void JobOutput::stop_reading(Stream stream) {
  // Closing alone would leave it watched, while a copy of us has it open.
  ::epoll_ctl(poller_.get(), EPOLL_CTL_DEL, end_of(stream).get(), nullptr);
  end_of(stream).close();
}

void JobOutput::watch(int descriptor, uint32_t events) {
  epoll_event event{events, {.fd = descriptor}};
  checked(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, descriptor, &event));
}

void JobOutput::pump(const Handler& on_output) {
  std::array<epoll_event, 2> events{};
  const int ready = ::epoll_wait(poller_.get(), events.data(), events.size(), 0);
  std::vector<Stream> closing;
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(ready, 0)))) {
    const Stream stream = event.data.fd == stdout_.get() ? Stream::kStdout : Stream::kStderr;
    read(stream, on_output);
    if ((event.events & EPOLLHUP) != 0) closing.push_back(stream);
  }
  for (const Stream stream : closing) {
    while (read(stream, on_output)) {
    }
  }
}

bool JobOutput::read(Stream stream, const Handler& on_output) {
  const ssize_t size = ::read(end_of(stream).get(), buffer_.data(), buffer_.size());
  // A terminal tells of its end with an error.
  if (size == 0 || (size < 0 && errno == EIO)) stop_reading(stream);
  if (size <= 0) return false;
  on_output(stream, {buffer_.data(), static_cast<size_t>(size)});
  const Pacing& pacing = is_terminal_ ? kTerminalPacing : kPipePacing;
  if (!lockstep_ && size < pacing.small_read) std::this_thread::sleep_for(pacing.pause);
  return true;
}

}  // namespace mlog
