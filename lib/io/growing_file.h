// A file or a pipe that something may still be writing: its new bytes, and the signs of a writer. Reading never waits.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "base/sizes.h"
#include "io/file_descriptor.h"

namespace mlog {

class GrowingFile {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Change : uint8_t {
    kNone,
    kReplaced,   // Its name now belongs to another file.
    kRewritten,  // It no longer has the bytes that were read.
  };

  // "-" is standard input. Nothing if there is no such file yet. Throws Error if it cannot be read.
  static std::optional<GrowingFile> open(const std::string& path);
  static std::string name_of(const std::string& path) { return path == "-" ? "standard input" : path; }

  // What has been added, which may be nothing. It is of no use unless change() then finds none.
  size_t read(std::span<char> buffer);
  Change change() const { return change_; }
  // Whether the last read took all that there was.
  bool is_drained() const { return is_drained_; }
  // Returns early if a pipe has bytes, since its writer must not be held up.
  void wait(std::chrono::milliseconds time) const;

  bool is_pipe() const { return is_pipe_; }
  // Of a pipe.
  bool is_closed() const { return is_closed_; }

  // Of a file.
  std::optional<bool> is_locked() const { return is_being_written(file_.get()); }
  // It sees only this machine's processes, and unless it is root, only this user's.
  bool is_open_for_writing();
  bool has_grown() const { return offset_ > first_size_; }
  Clock::duration idle_time() const { return Clock::now() - last_write_; }

 private:
  GrowingFile(std::string path, FileDescriptor file);

  size_t read_pipe(std::span<char> buffer);
  size_t read_file(std::span<char> buffer);
  bool is_replaced() const;
  bool is_rewritten() const;

  std::string path_;
  FileDescriptor file_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
  bool is_pipe_ = false;
  bool is_closed_ = false;
  bool is_drained_ = false;
  Change change_ = Change::kNone;
  Bytes first_size_ = 0;
  Bytes offset_ = 0;
  std::string last_bytes_;  // Those before the offset.
  Clock::time_point last_write_;
  std::filesystem::path writer_;  // Its descriptor, in /proc.
  Clock::time_point next_search_;
};

}  // namespace mlog
