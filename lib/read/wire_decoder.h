// Decodes the frequent records straight from their bytes, with no copy and no allocation. The .proto files
// define the format; the tests hold this decoder to the code that protoc generates from them.
#pragma once

#include <optional>
#include <string_view>

#include "read/batch.h"
#include "read/record.h"

namespace mlog {

enum class Decoded : uint8_t {
  kRecord,
  kStepOrFree,   // Bare only: filled in as a step, which has the same shape as a tensor's free.
  kNotice,       // A rare kind, left to the generated code.
  kUnknownKind,  // Well-formed, but nothing that this program knows.
  kMalformed,
};

// One memlog.Record.
Decoded decode_envelope(std::string_view bytes, Record& record, Arena& arena);
// One MemoryLog* message, whose type is told from its fields.
Decoded decode_bare(std::string_view bytes, Record& record, Arena& arena);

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
  uint64_t size = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i == kLongestPrefix) return {i, UINT64_MAX};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    size |= uint64_t{byte & 0x7FU} << (7 * i);
    if (byte < 0x80) return {i + 1, size};
  }
  return {0, size};
}

}  // namespace mlog
