#include "io/byte_source.h"

#include <vector>

#include "base/text.h"

namespace mlog {

std::string ByteSource::count_unread(Bytes buffered) {
  constexpr Bytes kEnoughToCount = 1024 * kMiB;
  std::vector<char> scratch(256 * kKiB);
  for (Bytes unread = buffered; unread < kEnoughToCount;) {
    const size_t size = read(scratch);
    if (size == 0) return count_of(unread, "byte");
    unread += static_cast<Bytes>(size);
  }
  return "over " + format_size(kEnoughToCount);
}

std::string_view PeekableSource::peek(size_t size) {
  if (const size_t held = head_.size(); held < size) {
    head_.resize(size);
    head_.resize(held + source_->read(std::span(head_).subspan(held)));
  }
  return std::string_view(head_).substr(0, size);
}

size_t PeekableSource::read(std::span<char> buffer) {
  const size_t from_head = head_.copy(buffer.data(), buffer.size(), head_read_);
  head_read_ += from_head;
  if (from_head == buffer.size()) return from_head;
  return from_head + source_->read(buffer.subspan(from_head));
}

size_t MemorySource::read(std::span<char> buffer) {
  const size_t size = bytes_.copy(buffer.data(), buffer.size());
  bytes_.remove_prefix(size);
  return size;
}

}  // namespace mlog
