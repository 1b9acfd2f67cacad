#include "record/relay.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <thread>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"
#include "io/output.h"

namespace mlog {
namespace {

// Longer than any record. Binary output may never end a line.
constexpr size_t kLongestLine = 4 * kMiB;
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

bool streams_share_a_destination() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

}  // namespace

void LineRelay::add(std::string_view bytes) {
  // A carriage return ends a line too: a progress bar may be a step marker, and may never print a line feed.
  size_t whole = 0;
  if (const size_t end = bytes.find_last_of("\r\n"); end != kNotFound) whole = pending_.size() + end + 1;
  pending_.append(bytes);
  if (pending_.size() - whole > kLongestLine) whole = pending_.size();
  if (whole == 0) return;
  relay(std::string_view(pending_).substr(0, whole));
  pending_.erase(0, whole);
  write();
}

void LineRelay::relay(std::string_view lines) {
  on_lines_(lines);
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    lines.remove_prefix(line.size());
    filter_.add(line, std::exchange(shown_, 0), outgoing_);
  }
  settled_ = 0;
}

void LineRelay::show_unfinished_line() {
  const size_t settled = std::exchange(settled_, pending_.size());
  if (shown_ >= settled) return;
  const size_t end =
      std::min(settled, shown_ + LineFilter::start_of_possible_noise(std::string_view(pending_).substr(shown_)));
  outgoing_.append(pending_, shown_, end - shown_);
  shown_ = end;
  write();
}

void LineRelay::finish(bool job_failed) {
  if (!pending_.empty()) relay(pending_);
  pending_.clear();
  filter_.finish(job_failed, outgoing_);
  write();
}

void LineRelay::write() {
  if (write_fully(descriptor_, outgoing_) == EPIPE) reader_is_gone_ = true;
  outgoing_.clear();
}

Relay::Relay(const RecordingOptions& options, const Environment& users, const LineRelay::LinesHandler& on_lines)
    : merges_stdout_(is_standard_output(options.path) || (options.step_marker && streams_share_a_destination())),
      poller_(checked(::epoll_create1(EPOLL_CLOEXEC))),
      err_{{STDERR_FILENO, {{quiet_level(users), logs_thread_ids(users)}, options.logging.trace}, on_lines}},
      out_{{STDOUT_FILENO, {{}, false}, on_lines}},
      buffer_(kPipeSize) {
  // Left alone, standard output stays a terminal for the job, and costs nothing. Only a step marker needs it read.
  if (options.step_marker && !merges_stdout_) {
    lockstep_ = true;
    open_pipe(err_);
    open_pipe(out_);
  } else {
    open_terminal();
    if (!is_terminal_) open_pipe(err_);
  }
  checked(::fstat(err_.jobs.get(), &files_.emplace_back()));
  if (out_.jobs.is_open()) checked(::fstat(out_.jobs.get(), &files_.emplace_back()));
}

// Two ordinary pipes lose the order between their writes. In lockstep each holds one write at a time (a packet
// pipe of one page), and edge-triggered epoll reports them in the order in which they were filled.
void Relay::open_pipe(Stream& stream) {
  std::array<int, 2> ends{};
  if (!lockstep_ || ::pipe2(ends.data(), O_CLOEXEC | O_DIRECT) != 0) {
    lockstep_ = false;
    checked(::pipe2(ends.data(), O_CLOEXEC));
  }
  stream.ours = FileDescriptor(ends[0]);
  stream.jobs = FileDescriptor(ends[1]);
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  ::fcntl(ends[0], F_SETPIPE_SZ, lockstep_ ? 1 : kPipeSize);
  watch(stream, lockstep_ ? EPOLLIN | EPOLLET : EPOLLIN);
}

// Progress bars and colours depend on it. It does nothing if our own standard error is no terminal, or none can be had.
void Relay::open_terminal() {
  termios settings{};
  if (::tcgetattr(STDERR_FILENO, &settings) != 0) return;
  FileDescriptor ours(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 64> name{};
  if (!ours.is_open() || ::unlockpt(ours.get()) != 0 || ::ptsname_r(ours.get(), name.data(), name.size()) != 0) return;
  FileDescriptor jobs(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
  settings.c_oflag &= ~static_cast<tcflag_t>(OPOST);  // The real terminal translates the line ends.
  if (!jobs.is_open() || ::tcsetattr(jobs.get(), TCSANOW, &settings) != 0) return;
  err_.ours = std::move(ours);
  err_.jobs = std::move(jobs);
  is_terminal_ = true;
  follow_window_size();
  watch(err_, EPOLLIN);
}

void Relay::watch(const Stream& stream, uint32_t events) {
  epoll_event event{events, {.fd = stream.ours.get()}};
  checked(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, stream.ours.get(), &event));
}

void Relay::close_jobs_ends() {
  err_.jobs.close();
  out_.jobs.close();
}

std::vector<int> Relay::descriptors_in_use() const {
  return {poller_.get(), err_.ours.get(), STDERR_FILENO, out_.ours.get(), out_.ours.is_open() ? STDOUT_FILENO : -1};
}

bool Relay::pump() {
  // Often enough for a progress bar to look alive.
  constexpr std::chrono::milliseconds kRedrawEvery{25};
  std::array<epoll_event, 2> events{};
  const int ready = ::epoll_wait(poller_.get(), events.data(), events.size(), 0);
  bool has_read = false;
  std::vector<Stream*> closing;
  for (const epoll_event& event : std::span(events).first(static_cast<size_t>(std::max(ready, 0)))) {
    Stream& stream = event.data.fd == out_.ours.get() ? out_ : err_;
    if (read(stream)) has_read = true;
    if ((event.events & EPOLLHUP) != 0) closing.push_back(&stream);
  }
  for (Stream* stream : closing) {
    while (read(*stream)) has_read = true;
  }
  if (const auto now = std::chrono::steady_clock::now(); now >= redraw_at_) {
    out_.lines.show_unfinished_line();
    err_.lines.show_unfinished_line();
    redraw_at_ = now + kRedrawEvery;
  }
  return has_read;
}

bool Relay::read(Stream& stream) {
  const ssize_t size = ::read(stream.ours.get(), buffer_.data(), buffer_.size());
  // A terminal tells of its end with an error.
  if (size == 0 || (size < 0 && errno == EIO)) stop_reading(stream);
  if (size <= 0) return false;
  stream.lines.add({buffer_.data(), static_cast<size_t>(size)});
  const Pacing& pacing = is_terminal_ ? kTerminalPacing : kPipePacing;
  if (!lockstep_ && size < pacing.small_read) std::this_thread::sleep_for(pacing.pause);
  return true;
}

void Relay::stop_reading(Stream& stream) {
  // Closing alone would leave it watched, while a copy of us has it open.
  ::epoll_ctl(poller_.get(), EPOLL_CTL_DEL, stream.ours.get(), nullptr);
  stream.ours.close();
}

bool Relay::follow_closed_stdout() {
  if (!out_.lines.reader_is_gone() || std::exchange(has_closed_stdout_, true)) return false;
  stop_reading(out_);
  return true;
}

void Relay::follow_window_size() const {
  winsize size{};
  if (is_terminal_ && ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) ::ioctl(err_.ours.get(), TIOCSWINSZ, &size);
}

void Relay::finish(bool job_failed) {
  out_.lines.finish(job_failed);
  err_.lines.finish(job_failed);
}

}  // namespace mlog
