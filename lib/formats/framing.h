// Protobuf's length prefixes, read without knowing the message. A killed job's file may end at any byte, and protobuf's
// libraries would refuse all of it, where these tell how much is whole.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "io/input.h"
#include "model/notice.h"

namespace mlog {

// The length prefix at the start of some bytes.
struct FrameHeader {
  size_t header_size = 0;  // 0: the bytes end inside the prefix.
  uint64_t body_size = 0;

  bool oversized() const { return body_size > kMaxRecordBytes; }
  bool fits_in(size_t available) const { return header_size > 0 && !oversized() && size() <= available; }
  size_t size() const { return header_size + body_size; }
};

inline FrameHeader read_frame_header(std::string_view bytes) {
  constexpr size_t kLongestPrefix = 9;
  // Records are a little under or over 128 bytes, so a branch between one and two bytes could not be foreseen,
  // and costs 7% of decoding.
  if (bytes.size() >= 2 && (bytes[0] & bytes[1] & 0x80) == 0) [[likely]] {
    const uint64_t first = static_cast<uint8_t>(bytes[0]);
    const uint64_t has_second = first >> 7;
    return {1 + has_second, (first & 0x7F) | (has_second * static_cast<uint8_t>(bytes[1])) << 7};
  }
  uint64_t size = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == kLongestPrefix) return {i, UINT64_MAX};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    size |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) return {i + 1, size};
  }
  return {0, size};
}

// A length-delimited field, which the end of the bytes may have cut short.
struct NestedField {
  uint32_t number;
  std::string_view body;
  bool whole;
};

// Takes fields from the front of `bytes` up to and including the next length-delimited one.
// Nothing at the end of the bytes, or where they are not protobuf.
std::optional<NestedField> take_nested_field(std::string_view& bytes);

// For a file that is one message. Its parts are its outermost fields, and `start` is the first byte of one.
Defect cut_off_inside_part(int64_t start);
Defect damaged_at_part(int64_t start, const std::string& unread);
[[noreturn]] void refuse_as_damaged(std::string_view what);

// A format that is one protobuf message, with no length before it.
struct WholeMessage {
  std::string_view what;  // "an allocator's dump".
  size_t most_bytes;
  // Returns false if the bytes are malformed.
  bool (*deliver)(std::string_view serialized, RecordSink& sink);
};

// Delivers the whole fields at the start of the message, and reports the rest as a defect.
void read_whole_message(ByteSource& source, const WholeMessage& format, RecordSink& sink);

}  // namespace mlog
