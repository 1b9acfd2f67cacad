#include "formats/framing.h"

#include <fmt/format.h>

#include <optional>

#include "base/error.h"
#include "base/text.h"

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

Defect cut_off_inside_part(int64_t start) {
  return {DefectKind::kTruncated, 1, fmt::format("the file is cut off inside the part at byte {}", start)};
}

Defect damaged_at_part(int64_t start, const std::string& unread) {
  return {DefectKind::kUnreadInput, 1,
          fmt::format("the file is damaged at byte {}, and {} went unread", start, unread)};
}

void refuse_as_damaged(std::string_view what) {
  throw FormatError("it is damaged, or not {}. Copy the file again, or check --input-format.", what);
}

void read_whole_message(ByteSource& source, const WholeMessage& format, RecordSink& sink) {
  BlockBuffer buffer;
  while (!buffer.read_more(source).empty()) {
    if (buffer.bytes().size() > format.most_bytes) {
      throw FormatError("it is over {}, too large for {}. Check --input-format.",
                        format_size(static_cast<Bytes>(format.most_bytes)), format.what);
    }
  }

  const std::string_view bytes = buffer.bytes();
  size_t whole = 0;
  std::string_view rest = bytes;
  for (auto field = take_nested_field(rest); field && field->whole; field = take_nested_field(rest)) {
    whole = bytes.size() - rest.size();
  }
  if (whole > 0 && !format.deliver(bytes.substr(0, whole), sink)) refuse_as_damaged(format.what);
  if (whole == bytes.size()) return;
  const auto start = static_cast<int64_t>(whole);
  sink.on_notice(rest.empty() ? cut_off_inside_part(start)
                              : damaged_at_part(start, count_of(std::ssize(bytes) - start, "byte")));
}

}  // namespace mlog
