#include "formats/whole_message.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "formats/framing.h"
#include "io/input.h"

namespace mlog {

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
  if (whole > 0 && !format.deliver(bytes.substr(0, whole), sink)) {
    throw FormatError("it is damaged, or not {}. Copy the file again, or check --input-format.", format.what);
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

}  // namespace mlog
