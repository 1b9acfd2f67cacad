#include "read/whole_message.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "read/block_buffer.h"
#include "read/messages.h"
#include "read/profile_events.h"
#include "read/wire_decoder.h"

namespace mlog {
namespace {

// libprotobuf's own limit is 2 GiB.
constexpr size_t kMaxProfileBytes = 2047 * kMiB;

BlockBuffer read_all(ByteSource& source, size_t limit, std::string_view what) {
  BlockBuffer buffer;
  while (!buffer.read_more(source).empty()) {
    if (buffer.bytes().size() > limit) {
      throw FormatError("it is over {}, too large for {}. Check --input-format.",
                        format_size(static_cast<Bytes>(limit)), what);
    }
  }
  return buffer;
}

// Delivers the whole fields at the start of a message, and reports the rest.
template <typename Deliver>
void read_fields(std::string_view bytes, std::string_view what, RecordSink& sink, Deliver deliver) {
  size_t whole = 0;
  std::string_view rest = bytes;
  for (auto field = take_nested_field(rest); field && field->whole; field = take_nested_field(rest)) {
    whole = bytes.size() - rest.size();
  }
  if (whole > 0 && !deliver(bytes.substr(0, whole))) {
    throw FormatError("it is damaged, or not {}. Copy the file again, or check --input-format.", what);
  }
  if (whole == bytes.size()) return;
  if (rest.empty()) {
    sink.on_notice(
        Defect{DefectKind::kTruncated, 1, fmt::format("the file is cut off inside the part at byte {}", whole)});
  } else {
    sink.on_notice(Defect{DefectKind::kUnreadInput, 1,
                          fmt::format("the file is damaged at byte {}, and {} went unread", whole,
                                      count_of(static_cast<int64_t>(bytes.size() - whole), "byte"))});
  }
}

}  // namespace

std::optional<NestedField> take_nested_field(std::string_view& bytes) {
  constexpr uint8_t kVarint = 0;
  constexpr uint8_t kNested = 2;
  while (!bytes.empty()) {
    const auto tag = static_cast<uint8_t>(bytes[0]);
    const uint8_t type = tag & 7U;
    if (tag < 8 || tag >= 0x80 || (type != kVarint && type != kNested)) return std::nullopt;
    bytes.remove_prefix(1);
    if (type == kVarint) {
      while (!bytes.empty() && static_cast<uint8_t>(bytes[0]) >= 0x80) bytes.remove_prefix(1);
      bytes.remove_prefix(bytes.empty() ? 0 : 1);
      continue;
    }
    const FrameHeader frame = read_frame_header(bytes);
    const std::string_view body = frame.header_size > 0 ? bytes.substr(frame.header_size, frame.body_size) : "";
    bytes.remove_prefix(frame.header_size > 0 ? frame.header_size + body.size() : bytes.size());
    return NestedField{static_cast<uint32_t>(tag >> 3), body, frame.header_size > 0 && body.size() == frame.body_size};
  }
  return std::nullopt;
}

void read_memory_dump(ByteSource& source, RecordSink& sink) {
  constexpr std::string_view kWhat = "an allocator's dump";
  const BlockBuffer buffer = read_all(source, kMaxRecordBytes, kWhat);
  read_fields(buffer.bytes(), kWhat, sink, [&](std::string_view dump) { return deliver_memory_dump(dump, sink); });
}

void read_profile(ByteSource& source, RecordSink& sink) {
  constexpr std::string_view kWhat = "a profile";
  const BlockBuffer buffer = read_all(source, kMaxProfileBytes, kWhat);
  read_fields(buffer.bytes(), kWhat, sink, [&](std::string_view space) { return deliver_profile_events(space, sink); });
}

}  // namespace mlog
