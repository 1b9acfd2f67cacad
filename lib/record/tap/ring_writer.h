// A process's end of its channel to the recorder. It keeps no descriptor, since a job may close any, and reuse its
// number. Whatever fails, the job goes on: the writer only falls silent.
#pragma once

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

#include "record/tap/bare_text.h"
#include "record/tap/ring.h"

namespace mlog {

struct FileIdentity {
  uint64_t device = 0;
  uint64_t inode = 0;

  bool operator==(const FileIdentity&) const = default;
};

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

  void restart_after_fork() {
    mutex_ = PTHREAD_MUTEX_INITIALIZER;
    if (ring_ != nullptr) ::munmap(ring_, sizeof(Ring));
    ring_ = nullptr;
    has_lost_lines_ = false;
    end_ = 0;
    room_until_ = Ring::kSize;
  }

 private:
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
    constexpr timespec kPause{0, 200'000};
    constexpr int kPausesInASecond = 4000;
    constexpr int kPausesBetweenLooks = 200;
    for (int64_t pauses = 0; !is_silent_; ++pauses) {
      room_until_ = ring_->read.load(std::memory_order_acquire) + Ring::kSize;
      if (end_ != room_until_) return;
      if (pauses == 0) publish();
      // In case a place marker has gone astray.
      if (pauses == kPausesInASecond) ring_->released.store(end_, std::memory_order_release);
      ::nanosleep(&kPause, nullptr);
      if (pauses % kPausesBetweenLooks != kPausesBetweenLooks - 1) continue;
      is_silent_ = is_recorder_gone() || (!ring_->has_reader && pauses > int64_t{30} * kPausesInASecond);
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

}  // namespace mlog
