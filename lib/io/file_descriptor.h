// File descriptors. All input and output goes through them, so that each error has its errno.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace mlog {

class FileDescriptor {
 public:
  FileDescriptor() = default;
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor() { close(); }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }
  // False, with errno set, when the system reports a late write error.
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_ = -1;
};

// By which its file can be opened again, whatever has become of its name.
inline std::string path_of_descriptor(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }
// For reading.
FileDescriptor open_again(int descriptor);

// Writes every byte, waiting if the descriptor is non-blocking. Returns 0 or an errno value.
int write_fully(int descriptor, std::string_view bytes);

// A recorder marks its file with a lock, which the kernel lifts if it is killed. So a reader can tell a job that is
// quiet from a recording that will never end.
void mark_as_being_written(int descriptor);
// Nothing if the file system has no locks.
std::optional<bool> is_being_written(int descriptor);

}  // namespace mlog
