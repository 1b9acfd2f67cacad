// The tap: a small shared library that the agent loads into the job, just before TensorFlow.
//
// TensorFlow's logger, and absl's, write to the C library's `stderr`. The tap puts a stream of its own in that
// variable, which copies their messages to the recorder, and passes on to descriptor 2 only what an unrecorded job
// would print. It uses no C++ library, and nothing newer than glibc 2.17, since it runs beside whichever ones the job
// has.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <initializer_list>
#include <utility>

#include "record/tap/bare_text.h"
#include "record/tap/message_gate.h"
#include "record/tap/ring.h"
#include "tf/device.h"

namespace mlog {
namespace {

using std::chrono::microseconds;

struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;

  bool operator==(const FileIdentity&) const = default;
};

// A process's end of its channel to the recorder. It keeps no descriptor, since a job may close any, and reuse its
// number. Whatever fails, the job goes on: the writer only falls silent.
class RingWriter {
 public:
  // `ordered_with` are the streams in which the recorder looks for step markers, if it does.
  bool open(std::string_view socket_name, const std::array<FileIdentity, 2>& ordered_with) {
    name_size_ = std::min(socket_name.size(), name_.size());
    std::copy_n(socket_name.data(), name_size_, name_.data());
    ordered_with_ = ordered_with;
    is_silent_ = false;
    offer_ring();
    return ring_ != nullptr;
  }

  // The parts stay together, whatever other threads write.
  void write(std::initializer_list<std::string_view> parts) {
    ::pthread_mutex_lock(&mutex_);
    // A forked child may only be about to run another program, so it gets its ring with its first line.
    if (!is_silent_ && ring_ == nullptr) offer_ring();
    if (ring_ != nullptr) {
      for (const std::string_view part : parts) append(part);
      if (!is_silent_) publish();
    }
    ::pthread_mutex_unlock(&mutex_);
  }

  uint64_t answers() const { return ring_ == nullptr ? 0 : ring_->answers.load(std::memory_order_acquire); }

  // Waits for an answer beyond so many.
  int64_t steps_left(uint64_t answers_before) const {
    for (int64_t pauses = 1; !is_silent_ && ring_ != nullptr; ++pauses) {
      if (answers() != answers_before) return ring_->steps_left;
      ::nanosleep(&kPause, nullptr);
      if (pauses % kPausesBetweenLooks == 0 && (is_recorder_gone() || pauses > kMostPauses)) break;
    }
    return INT32_MAX;
  }

  void note_exit(int code) {
    if (ring_ == nullptr) return;
    ring_->exit_code = code;
    ring_->has_exited = true;
  }

  void restart_after_fork() {
    mutex_ = PTHREAD_MUTEX_INITIALIZER;
    if (ring_ != nullptr) ::munmap(ring_, sizeof(Ring));
    ring_ = nullptr;
    has_lost_lines_ = false;
    end_ = 0;
    room_until_ = Ring::kSize;
  }

 private:
  static constexpr timespec kPause{0, 200'000};
  static constexpr int kPausesInASecond = 4000;
  static constexpr int kPausesBetweenLooks = 200;
  static constexpr int64_t kMostPauses = int64_t{30} * kPausesInASecond;

  // -1, and errno, if it fails. ECONNREFUSED says that the recorder has gone.
  int connect_to_recorder(int flags) const {
    const SocketAddress address({name_.data(), name_size_});
    const int connection = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (connection < 0) return -1;
    int result = 0;
    do {
      result = ::connect(connection, address.get(), address.size);
    } while (result != 0 && errno == EINTR);
    if (result == 0) return connection;
    const int cause = errno;
    ::close(connection);
    errno = cause;
    return -1;
  }

  bool is_recorder_gone() const {
    const int connection = connect_to_recorder(SOCK_NONBLOCK);
    // The job may have no descriptor to spare.
    if (connection < 0) return errno == ECONNREFUSED || (::kill(recorder_.pid, 0) != 0 && errno == ESRCH);
    // Its name is anyone's to take, once it is free.
    const bool is_another = peer_of(connection).uid != recorder_.uid;
    ::close(connection);
    return is_another;
  }

  void offer_ring() {
    const int connection = connect_to_recorder(0);
    if (connection < 0) {
      is_silent_ = errno == ECONNREFUSED;
      has_lost_lines_ = true;
      return;
    }
    recorder_ = peer_of(connection);
    // The C library has a function for this only from 2.27 on.
    const auto memory = static_cast<int>(::syscall(SYS_memfd_create, "memlog-ring", MFD_CLOEXEC));
    if (memory >= 0 && recorder_.uid == ::geteuid() && ::ftruncate(memory, sizeof(Ring)) == 0) {
      // All of it at once, so that it does not look like growth.
      void* mapped = ::mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
      if (mapped != MAP_FAILED) ring_ = static_cast<Ring*>(mapped);  // NOLINT(performance-no-int-to-ptr)
    }
    if (ring_ != nullptr) ring_->lacks_start = has_lost_lines_;
    is_silent_ = ring_ == nullptr || !Parcel().send(connection, kOffersRing, memory);
    if (is_silent_) ::send(connection, &kHasNoRing, 1, MSG_NOSIGNAL);
    if (memory >= 0) ::close(memory);
    ::close(connection);
  }

  void append(std::string_view text) {
    while (!is_silent_ && !text.empty()) {
      if (end_ == room_until_) wait_for_room();
      const std::string_view part = head_of(text, room_until_ - end_);
      ring_->put(end_, part);
      end_ += part.size();
      text.remove_prefix(part.size());
    }
  }

  // To lose lines would be worse than to wait, as long as someone is there to read them.
  void wait_for_room() {
    for (int64_t pauses = 0; !is_silent_; ++pauses) {
      room_until_ = ring_->read.load(std::memory_order_acquire) + Ring::kSize;
      if (end_ != room_until_) return;
      if (pauses == 0) publish();
      // In case a place marker has gone astray.
      if (pauses == kPausesInASecond) ring_->released.store(end_, std::memory_order_release);
      ::nanosleep(&kPause, nullptr);
      if (pauses % kPausesBetweenLooks != kPausesBetweenLooks - 1) continue;
      is_silent_ = is_recorder_gone() || (!ring_->has_reader && pauses > kMostPauses);
    }
  }

  void publish() {
    ring_->written.store(end_, std::memory_order_release);
    const bool is_placed = ordered_with_[0].inode != 0 && (mark_place(STDERR_FILENO) || mark_place(STDOUT_FILENO));
    if (!is_placed) ring_->released.store(end_, std::memory_order_release);
  }

  bool mark_place(int stream) const {
    struct stat file {};
    // The function of this name is newer than many a cluster's C library.
    if (::syscall(SYS_fstat, stream, &file) != 0) return false;
    if (std::ranges::count(ordered_with_, FileIdentity{file.st_dev, file.st_ino}) == 0) return false;
    std::array<char, 80> line{};
    const int size = std::snprintf(line.data(), line.size(), "%s%d %lu\n", kPlaceMarker.data(), ::getpid(), end_);
    return ::write(stream, line.data(), static_cast<size_t>(size)) == size;
  }

  pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
  std::array<char, sizeof(sockaddr_un::sun_path)> name_{};
  size_t name_size_ = 0;
  std::array<FileIdentity, 2> ordered_with_{};
  ucred recorder_{};
  Ring* ring_ = nullptr;
  uint64_t end_ = 0;
  uint64_t room_until_ = Ring::kSize;  // Asking the reader for each line would cost a cache miss.
  bool is_silent_ = true;
  bool has_lost_lines_ = false;
};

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
  ::on_exit([](int status, void* /*argument*/) { writer.note_exit(status & 0xff); }, nullptr);
  static_cast<void>(std::setvbuf(stream, nullptr, _IONBF, 0));
  stream->_fileno = STDERR_FILENO;
  stream->_wide_data = stderr->_wide_data;  // Without it, freopen would crash.
  static_cast<void>(std::fflush(stderr));
  stderr = own_stream = stream;
  return 1;
}

int memlog_device() { return static_cast<int>(current_device()); }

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

// The same, and then waits to hear how many steps --stop-after has left.
int memlog_ask(const char* fact) {
  const uint64_t answers = writer.answers();
  memlog_send_fact(fact);
  return static_cast<int>(std::min<int64_t>(writer.steps_left(answers), INT32_MAX));
}

void memlog_note_exit(int code) { writer.note_exit(code); }

// Lines that the job prints by other means than the C library.
void memlog_send_text(const char* lines) { send_line(this_thread, {}, {lines}); }
}
#pragma GCC visibility pop

}  // namespace mlog
