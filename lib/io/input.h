#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "io/byte_source.h"
#include "io/file_descriptor.h"

namespace mlog {

// A file, a pipe or standard input ("-"). A profiler's directory stands for its newest *.xplane.pb.
class Input {
 public:
  // Called with the bytes read so far and, for a file, its size.
  using Progress = std::function<void(Bytes done, std::optional<Bytes> total)>;

  explicit Input(const std::string& path);

  const std::string& name() const { return name_; }
  bool is_same_file(const std::string& path) const;

  // Copies a pipe to a nameless temporary file, so that it can be opened more than once.
  void allow_rereading();
  // A file always gives the same bytes, even while a job is still adding to it.
  std::unique_ptr<ByteSource> open(Progress progress = {}) const;

 private:
  std::string name_;
  FileDescriptor file_;
  Bytes start_ = 0;
  std::optional<Bytes> size_;  // Absent for a pipe.
};

}  // namespace mlog
