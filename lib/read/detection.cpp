#include "read/detection.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "read/whole_message.h"
#include "read/wire_decoder.h"

namespace mlog {
namespace {

using namespace std::string_view_literals;

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

bool looks_like_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 4096), [](char c) {
    return static_cast<uint8_t>(c) < ' ' && !contains("\a\b\t\n\f\r\x1b", {&c, 1});
  });
}

bool is_stream(std::string_view head, InputFormat format) {
  // Three sound records in a row are no accident. Fewer count only where the bytes are not text.
  constexpr int kConvincing = 3;
  Arena arena;
  int known = 0;
  std::string_view rest = head;
  for (FrameHeader frame; known < kConvincing && (frame = read_frame_header(rest)).fits_in(rest.size());) {
    const std::string_view body = rest.substr(frame.header_size, frame.body_size);
    Record record;
    const Decoded kind =
        format == InputFormat::kBare ? decode_bare(body, record, arena) : decode_envelope(body, record, arena);
    if (kind == Decoded::kMalformed || (body.empty() && rest.size() < head.size())) break;
    if (kind != Decoded::kUnknownKind && !body.empty()) ++known;
    rest.remove_prefix(frame.size());
  }
  if (known == kConvincing || (known > 0 && rest.empty())) return true;
  return known > 0 && !looks_like_text(head);
}

// A stream whose first record is cut off, or longer than the head: a failure with its chunks can be.
bool begins_with_long_record(std::string_view head) {
  const FrameHeader frame = read_frame_header(head);
  if (frame.header_size == 0 || frame.oversized() || frame.fits_in(head.size()) || looks_like_text(head)) return false;
  const FrameHeader tag = read_frame_header(head.substr(frame.header_size));
  const FrameHeader inner = read_frame_header(head.substr(frame.header_size + tag.header_size));
  constexpr size_t kLongestTime = 11;
  return tag.header_size > 0 && tag.body_size % 8 == 2 && tag.body_size / 8 >= 7 && inner.header_size > 0 &&
         frame.body_size - tag.header_size - inner.size() <= kLongestTime;
}

// The allocator's name, then a bin or a chunk.
bool is_memory_dump(std::string_view head) {
  if (!head.starts_with('\n')) return false;
  const auto name = take_nested_field(head);
  if (!name || !name->whole || !is_name(name->body) || head.empty()) return false;
  return contains("\x12\x1a\x2a", head.substr(0, 1)) && !looks_like_text(head);
}

// A plane, which begins with its id and name.
bool is_profile(std::string_view head) {
  if (!head.starts_with('\n') || looks_like_text(head)) return false;
  auto plane = take_nested_field(head);
  const auto name = plane ? take_nested_field(plane->body) : std::nullopt;
  return name && name->number == 2 && name->whole && is_name(name->body) &&
         (name->body.starts_with('/') || name->body == "Task Environment" || name->body == "Host CPUs");
}

}  // namespace

InputFormat detect_format(std::string_view head) {
  if (is_stream(head, InputFormat::kDelimited)) return InputFormat::kDelimited;
  if (is_memory_dump(head)) return InputFormat::kDump;
  if (is_profile(head)) return InputFormat::kXplane;
  if (is_stream(head, InputFormat::kBare)) return InputFormat::kBare;
  return begins_with_long_record(head) ? InputFormat::kDelimited : InputFormat::kText;
}

std::optional<std::string_view> describe_foreign_format(std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSignatures{{
      {"\xfd\x37zXZ", "compressed with xz; unpack it first"},
      {"BZh", "compressed with bzip2; unpack it first"},
      {"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"},
      {"PK\x03\x04", "a zip archive; unpack it first"},
      {"\x89PNG", "a PNG image"},
      {"%PDF", "a PDF document"},
      {"\177ELF", "a program"},
  }};
  for (const auto& [signature, description] : kSignatures) {
    if (head.starts_with(signature)) return description;
  }
  if (contains(head.substr(0, 64), "brain.Event"))
    return "a TensorBoard event file; memlog reads the *.xplane.pb beside it";
  return looks_like_text(head) ? std::nullopt : std::optional("binary data in some other format"sv);
}

}  // namespace mlog
