#include "formats/stream/stream_sniffing.h"

#include "formats/framing.h"
#include "formats/stream/wire_decoder.h"

namespace mlog {
namespace {

bool parses_as_stream(std::string_view head, WireDecoder decode_record) {
  // Three sound records in a row are no accident. Fewer count only where they are all, or the bytes are not text.
  constexpr int kConvincing = 3;
  Arena arena;
  int known = 0;
  std::string_view rest = head;
  while (known < kConvincing) {
    const FrameHeader frame = read_frame_header(rest);
    if (!frame.fits_in(rest.size())) break;
    const std::string_view body = rest.substr(frame.header_size, frame.body_size);
    Record record;
    const Decoded kind = decode_record(body, record, arena);
    const bool is_first = rest.size() == head.size();
    if (kind == Decoded::kMalformed || (body.empty() && !is_first)) break;
    if (kind != Decoded::kUnknownKind && !body.empty()) ++known;
    rest.remove_prefix(frame.size());
  }
  if (known == 0) return false;
  return known == kConvincing || rest.empty() || !looks_like_text(head);
}

// A stream whose first record is cut off, or longer than the head: a failure with its chunks can be.
bool begins_with_long_record(std::string_view head) {
  constexpr uint64_t kNestedWireType = 2;
  constexpr size_t kLongestTimeField = 11;
  const FrameHeader frame = read_frame_header(head);
  if (frame.header_size == 0 || frame.oversized() || frame.fits_in(head.size()) || looks_like_text(head)) return false;
  // A tag is a varint, as a length is.
  const FrameHeader tag = read_frame_header(head.substr(frame.header_size));
  if (tag.header_size == 0 || tag.body_size % 8 != kNestedWireType || tag.body_size / 8 < kFirstKindField) return false;
  const FrameHeader content = read_frame_header(head.substr(frame.header_size + tag.header_size));
  return content.header_size > 0 && frame.body_size - tag.header_size - content.size() <= kLongestTimeField;
}

}  // namespace

Likeness sniff_delimited(std::string_view head) {
  if (parses_as_stream(head, decode_envelope)) return Likeness::kCertain;
  if (begins_with_long_record(head)) return Likeness::kPossible;
  return Likeness::kNo;
}

Likeness sniff_bare(std::string_view head) {
  if (parses_as_stream(head, decode_bare)) return Likeness::kLikely;
  return Likeness::kNo;
}

}  // namespace mlog
