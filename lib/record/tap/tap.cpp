// The tap: a small shared library that the agent loads into the job, just before TensorFlow.
//
// TensorFlow's logger, and absl's, write to the C library's `stderr`. The tap puts a stream of its own in that
// variable, which copies their messages to the recorder, and passes on to descriptor 2 only what an unrecorded job
// would print. It uses no C++ library, and nothing newer than glibc 2.17, since it runs beside whichever ones the job
// has.
#include <utility>

#include "record/tap/message_gate.h"
#include "record/tap/ring_writer.h"

namespace mlog {
namespace {

using std::chrono::microseconds;

struct TappedThread {
  uint64_t id = 0;
  bool is_recording = false;
  bool came_in_parts = false;  // The last message did, and was hidden.
  HeldText unfinished;
  AllocatorThread allocator;
};

FILE* own_stream = nullptr;
RingWriter writer;
MessageGate gate;
HeldText log_file;  // What TF_CPP_VLOG_FILENAME names, and a zero.
thread_local TappedThread this_thread;

// For a prefix, several times quicker than snprintf.
class ShortText {
 public:
  ShortText& add(std::string_view text) {
    size_ = static_cast<size_t>(std::ranges::copy(text, bytes_.begin() + size_).out - bytes_.begin());
    return *this;
  }
  ShortText& add(uint64_t number, size_t digits) {
    for (size_t i = digits; i-- > 0; number /= 10) bytes_[size_ + i] = static_cast<char>('0' + number % 10);
    size_ += digits;
    return *this;
  }
  ShortText& add_thread(uint64_t id) {
    size_t digits = 1;
    for (uint64_t rest = id; rest >= 10; rest /= 10) ++digits;
    return add(id, digits).add(" ");
  }
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, 64> bytes_{};
  size_t size_ = 0;
};

microseconds time_on(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return std::chrono::seconds(now.tv_sec) + microseconds(now.tv_nsec / 1000);
}

// Not the logger's own, which is missing by default, and which absl keeps from before a fork.
uint64_t id_of(TappedThread& thread) {
  if (thread.id == 0) thread.id = static_cast<uint64_t>(::syscall(SYS_gettid));
  return thread.id;
}

void send_line(TappedThread& thread, std::string_view prefix, const KeptText& text) {
  // A signal's handler may print while its thread is in here.
  if (text.start.empty() || std::exchange(thread.is_recording, true)) return;
  writer.write({prefix, text.start, text.end, prefix.empty() || text.start.ends_with('\n') ? "" : "\n"});
  thread.is_recording = false;
}

// Returns false, and sets errno, where the C library's own stream would.
bool print(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written < 0) return false;
    text.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

// Returns whether it was hidden. Every message gets absl's prefix, which is short and has the time and the thread.
bool pass_on(const LogMessage& message, TappedThread& thread, int& error) {
  bool is_hidden = true;
  const microseconds now = time_on(CLOCK_REALTIME);
  const KeptText kept = gate.pass(message, now, thread.allocator, [&](std::string_view text) {
    is_hidden = false;
    const bool is_for_file = !log_file.empty() && message.severity != 0 && !message.is_from_absl;
    const int file = is_for_file ? ::open(log_file.view().data(), O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (!print(file >= 0 ? file : STDERR_FILENO, text)) error = errno;
    if (file >= 0) ::close(file);
  });
  ShortText prefix;
  if (message.severity != 0 && !kept.start.empty()) {
    const auto micros = static_cast<uint64_t>(now.count());
    prefix.add({&message.severity, 1}).add("0000 00:00:").add(micros / 1'000'000, 10).add(".").add(micros, 6);
    prefix.add(" ").add_thread(id_of(thread));
  }
  send_line(thread, prefix.view(), kept);
  return is_hidden;
}

// The stream is unbuffered, so a long message comes in several parts.
ssize_t on_write(void* /*cookie*/, const char* bytes, size_t size) {
  const int error_before = errno;
  int error = 0;
  TappedThread& thread = this_thread;
  const std::string_view text(bytes, size);
  const bool ends_hidden_message = std::exchange(thread.came_in_parts, false) && text == "\n";
  const LogMessage message(text);
  const bool is_part = !thread.unfinished.empty() || (message.severity != 0 && !text.ends_with('\n'));
  if (!is_part || !thread.unfinished.append(text)) {
    thread.unfinished.clear();
    if (!ends_hidden_message) pass_on(message, thread, error);
  } else if (text.ends_with('\n')) {
    thread.came_in_parts = pass_on(LogMessage(thread.unfinished.view()), thread, error) && text != "\n";
    thread.unfinished.clear();
  }
  errno = error != 0 ? error : error_before;
  return error != 0 ? 0 : static_cast<ssize_t>(size);
}

// freopen takes the stream away from us, and a buffer runs its messages together.
bool has_just_lost_stream() {
  constexpr int kUnbuffered = 2;
  const bool is_lost = own_stream != nullptr && (own_stream->_flags & kUnbuffered) == 0;
  if (is_lost) own_stream = nullptr;
  return is_lost;
}

int on_close(void* /*cookie*/) {
  own_stream = nullptr;
  return ::close(STDERR_FILENO);
}

void on_fork_in_child() {
  writer.restart_after_fork();
  this_thread.id = 0;
}

}  // namespace

// What the agent calls.
#pragma GCC visibility push(default)
extern "C" {

// `streams` has the device and inode of two files, or zeros. Returns 0 if there is no recorder, and then does nothing.
int memlog_open(const char* socket_name, const uint64_t* streams) {
  if (!writer.open(socket_name, {{{streams[0], streams[1]}, {streams[2], streams[3]}}})) return 0;
  FILE* stream = ::fopencookie(nullptr, "w", {nullptr, on_write, nullptr, on_close});
  if (stream == nullptr) return 0;
  ::pthread_atfork(nullptr, nullptr, on_fork_in_child);
  static_cast<void>(std::setvbuf(stream, nullptr, _IONBF, 0));
  stream->_fileno = STDERR_FILENO;
  stream->_wide_data = stderr->_wide_data;  // Without it, freopen would crash.
  static_cast<void>(std::fflush(stderr));
  stderr = own_stream = stream;
  return 1;
}

void memlog_hide(unsigned topics, int quiet_level) { gate.hide(topics, quiet_level); }

// TensorFlow's own logger would have written to this file, and never to us.
void memlog_divert(const char* path) {
  const int file = ::open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return;
  ::close(file);
  ::flockfile(stderr);
  log_file.append({path, std::string_view(path).size() + 1});
  ::funlockfile(stderr);
}

// A memlog.Record in protobuf's text format, without its thread.
void memlog_send_fact(const char* fact) {
  TappedThread& thread = this_thread;
  ShortText prefix;
  prefix.add("__MEMLOG_RECORD__ thread: ").add_thread(id_of(thread));
  send_line(thread, prefix.view(), {fact});
  if (!has_just_lost_stream()) return;
  send_line(thread, prefix.view(),
            {R"(defect { kind: TRUNCATED count: 1 detail: "the job changed the C library's stderr" })"});
}

// Lines that the job prints by other means than the C library.
void memlog_send_text(const char* lines) { send_line(this_thread, {}, {lines}); }
}
#pragma GCC visibility pop

}  // namespace mlog
