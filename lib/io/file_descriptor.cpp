#include "io/file_descriptor.h"

#include <fcntl.h>
#include <poll.h>

#include <limits>

namespace mlog {
namespace {

// Of a byte far past the end, since some file systems keep readers from one that is locked.
struct flock writers_lock() {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  lock.l_start = std::numeric_limits<off_t>::max() - 1;
  lock.l_len = 1;
  return lock;
}

}  // namespace

FileDescriptor open_again(int descriptor) {
  return FileDescriptor(::open(path_of_descriptor(descriptor).c_str(), O_RDONLY | O_CLOEXEC));
}

int write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{descriptor, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

void mark_as_being_written(int descriptor) {
  struct flock lock = writers_lock();
  ::fcntl(descriptor, F_OFD_SETLK, &lock);
}

std::optional<bool> is_being_written(int descriptor) {
  struct flock lock = writers_lock();
  if (::fcntl(descriptor, F_OFD_GETLK, &lock) != 0) return std::nullopt;
  return lock.l_type != F_UNLCK;
}

}  // namespace mlog
