#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/sizes.h"
#include "model/defect.h"

namespace mlog {

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Fills `buffer`, unless the bytes end first. Returns how many it wrote.
  virtual size_t read(std::span<char> buffer) = 0;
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
  std::string_view peek(size_t size);
  size_t read(std::span<char> buffer) override;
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

}  // namespace mlog
