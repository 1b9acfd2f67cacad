#include "formats/framing.h"

namespace mlog {
namespace {

void skip_varint(std::string_view& bytes) {
  while (!bytes.empty()) {
    const bool is_last = static_cast<uint8_t>(bytes[0]) < 0x80;
    bytes.remove_prefix(1);
    if (is_last) return;
  }
}

}  // namespace

std::optional<NestedField> take_nested_field(std::string_view& bytes) {
  constexpr uint8_t kVarint = 0;
  constexpr uint8_t kNested = 2;
  while (!bytes.empty()) {
    const auto tag = static_cast<uint8_t>(bytes[0]);
    const uint32_t number = tag >> 3U;
    const uint8_t type = tag & 7U;
    if (number == 0 || tag >= 0x80 || (type != kVarint && type != kNested)) return std::nullopt;
    bytes.remove_prefix(1);
    if (type == kVarint) {
      skip_varint(bytes);
      continue;
    }
    const FrameHeader frame = read_frame_header(bytes);
    if (frame.header_size == 0) {
      bytes = {};
      return NestedField{number, {}, false};
    }
    const std::string_view body = bytes.substr(frame.header_size, frame.body_size);
    bytes.remove_prefix(frame.header_size + body.size());
    return NestedField{number, body, body.size() == frame.body_size};
  }
  return std::nullopt;
}

}  // namespace mlog
