// The memory that one process of a job shares with the recorder: text that the process writes and the recorder reads.
// Writing takes no system call, and what was written outlives a process that is killed.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace mlog {

// Positions count all the bytes ever written.
struct Ring {
  // A busy job takes some tens of milliseconds to fill it. It counts in the job's RSS, from the start.
  static constexpr size_t kSize = size_t{2} << 20;
  static constexpr size_t kCacheLine = 64;

  alignas(kCacheLine) std::atomic<uint64_t> written;
  // The recorder may read up to here whenever it likes. For the rest it waits for a place marker.
  std::atomic<uint64_t> released;
  alignas(kCacheLine) std::atomic<uint64_t> read;
  std::atomic<bool> has_reader;
  std::atomic<bool> lacks_start;  // The process had lines to write before it could have a ring.
  std::atomic<bool> has_exited;   // A process that was killed has not.
  std::atomic<int> exit_code;
  // For --stop-after. A process that has asked waits for the count to go up.
  std::atomic<int64_t> steps_left;
  std::atomic<uint64_t> answers;
  alignas(kCacheLine) std::array<char, kSize> bytes;

  void put(uint64_t position, std::string_view text) {
    const size_t start = position % kSize;
    const size_t first = std::min(text.size(), kSize - start);
    std::copy_n(text.data(), first, bytes.data() + start);
    std::copy_n(text.data() + first, text.size() - first, bytes.data());
  }

  // From one position to another, in two parts if it goes round the end.
  std::array<std::string_view, 2> get(uint64_t from, uint64_t to) const {
    const size_t start = from % kSize;
    const size_t first = std::min<size_t>(to - from, kSize - start);
    return {{{bytes.data() + start, first}, {bytes.data(), to - from - first}}};
  }
};

// With --step-marker, the job's own lines must keep their order among the records. So after each line in its ring, a
// process writes this, its pid and the ring's position to the stream that the job prints to.
constexpr std::string_view kPlaceMarker = "__MEMLOG_RECORD__ at ";

// The one byte that a process sends to the recorder's socket. The agent has the same letters.
constexpr char kOffersRing = 'r';
constexpr char kHasNoRing = 'n';
constexpr char kWantsStandardError = 'e';
constexpr char kDismisses = 'd';         // The pid of a worker follows, which its pool is about to end.
constexpr char kHasLost = 'l';           // The pid of a worker follows, which has failed or was killed.
constexpr char kHasLostToSigkill = 'k';  // The same, if that was by SIGKILL.

// An abstract address: it has no file, so nothing is left behind.
struct SocketAddress {
  explicit SocketAddress(std::string_view name) {
    const size_t length = std::min(name.size(), sizeof address.sun_path - 1);
    std::copy_n(name.data(), length, &address.sun_path[1]);
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t size = 0;
};

// Who is at the other end. Any user can reach an abstract socket, so both ends ask.
inline ucred peer_of(int socket) {
  ucred peer{0, ~uid_t{0}, 0};
  socklen_t size = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

// One byte, and room for one descriptor.
class Parcel {
 public:
  Parcel() {
    message_.msg_iov = &part_;
    message_.msg_iovlen = 1;
    message_.msg_control = control_.data();
    message_.msg_controllen = control_.size();
  }
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  bool send(int socket, char letter, int descriptor) {
    letter_ = letter;
    cmsghdr* header = CMSG_FIRSTHDR(&message_);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    *reinterpret_cast<int*>(CMSG_DATA(header)) = descriptor;
    return ::sendmsg(socket, &message_, MSG_NOSIGNAL) == 1;
  }

  // As recvmsg returns.
  ssize_t receive(int socket) { return ::recvmsg(socket, &message_, MSG_CMSG_CLOEXEC | MSG_DONTWAIT); }
  char letter() const { return letter_; }
  // -1 if none came.
  int descriptor() {
    cmsghdr* header = CMSG_FIRSTHDR(&message_);
    if (header == nullptr || header->cmsg_type != SCM_RIGHTS) return -1;
    return *reinterpret_cast<int*>(CMSG_DATA(header));
  }

 private:
  char letter_ = 0;
  iovec part_{&letter_, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control_{};
  msghdr message_{};
};

}  // namespace mlog
