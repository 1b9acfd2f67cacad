// Bytes in. A log may be far larger than memory, so it is read in blocks, from a file or a pipe alike.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "base/sizes.h"
#include "io/file_descriptor.h"
#include "model/warning.h"

namespace mlog {

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Fills `buffer`, unless the bytes end first. Returns how many it wrote.
  virtual size_t read(std::span<char> buffer) = 0;
  // A source that is still being written gives what it has, and waits only if that is nothing.
  virtual bool is_live() const { return false; }
  // Why the bytes ended early, if they did.
  virtual std::optional<Defect> defect() const { return std::nullopt; }

  // "1,024 bytes": the rest of the source, and `buffered` more. Counting gives up on what may be endless.
  std::string count_unread(Bytes buffered);
};

// Lets a format be told from the first bytes of a pipe, which cannot rewind.
class PeekableSource final : public ByteSource {
 public:
  explicit PeekableSource(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {}

  // Up to `size` of the first bytes. Only for use before the first read.
  std::string_view peek(size_t size) { return peek(size, size); }
  // Of a live source, it waits only for `least` of them.
  std::string_view peek(size_t size, size_t least);
  size_t read(std::span<char> buffer) override;
  bool is_live() const override { return source_->is_live(); }
  std::optional<Defect> defect() const override { return source_->defect(); }

 private:
  std::unique_ptr<ByteSource> source_;
  std::string head_;
  size_t head_read_ = 0;
};

// Reads bytes that the caller keeps alive.
class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::string_view bytes) : bytes_(bytes) {}
  size_t read(std::span<char> buffer) override;

 private:
  std::string_view bytes_;
};

// A file, a pipe or standard input ("-"). A profiler's directory stands for its newest *.xplane.pb.
class Input {
 public:
  // Called with the bytes read so far and, for a file, its size.
  using Progress = std::function<void(Bytes done, std::optional<Bytes> total)>;

  explicit Input(const std::string& path);
  // All of `first`, if that is open, and then a part of `file`.
  Input(std::string name, FileDescriptor first, FileDescriptor file, Bytes start, Bytes size)
      : name_(std::move(name)), first_(std::move(first)), file_(std::move(file)), start_(start), size_(size) {}
  // For a log that is read in another way.
  static Input name_only(std::string name);

  // All that an open file has so far, even one that is open only for writing. Nothing for a pipe or a device.
  static std::optional<Input> of_regular_file(int descriptor);

  const std::string& name() const { return name_; }
  bool is_same_file(const std::string& path) const;

  // Copies a pipe to a nameless temporary file, so that it can be opened more than once.
  void allow_rereading();
  // A file always gives the same bytes, even while a job is still adding to it.
  std::unique_ptr<ByteSource> open(Progress progress = {}) const;
  // Empty for a pipe, or if there are fewer.
  std::string last_bytes(Bytes count) const;
  // After the last pass.
  void close() { file_ = {}; }
  std::vector<int> descriptors() const { return {first_.get(), file_.get()}; }
  // Nothing for a pipe.
  std::optional<Bytes> size() const { return size_; }

 private:
  Input() = default;

  std::string name_;
  FileDescriptor first_;
  FileDescriptor file_;
  Bytes start_ = 0;
  std::optional<Bytes> size_;  // Absent for a pipe.
};

// One block of input. It grows for a long record, and touches only the memory that it reads into.
class BlockBuffer {
 public:
  // Small enough that a block is still in the core's own cache when it is decoded.
  static constexpr size_t kReadSize = 256 * kKiB;

  std::string_view bytes() const { return {data_.begin(), data_.size()}; }
  bool is_large() const { return data_.size() > 4 * kReadSize; }

  // Begins a block with what the one before it left over.
  void restart(std::string_view leftover) {
    if (is_large()) data_ = {};
    data_.resize(leftover.size());
    leftover.copy(data_.begin(), leftover.size());
  }

  // Returns the bytes added: none at the end of the input.
  std::string_view read_more(ByteSource& source) {
    const size_t held = data_.size();
    data_.resize(held + kReadSize);
    data_.resize(held + source.read({data_.begin() + held, kReadSize}));
    return bytes().substr(held);
  }

  // Shortens the block, and moves the rest to `leftover`.
  void split_at(size_t size, std::string& leftover) {
    leftover = bytes().substr(size);
    data_.resize(size);
  }

 private:
  GrowingArray<char> data_;
};

}  // namespace mlog
