// For the formats that are one protobuf message, with no length before it.
#pragma once

#include <string_view>

#include "io/input.h"
#include "model/notice.h"

namespace mlog {

struct WholeMessage {
  std::string_view what;  // "a profile".
  size_t most_bytes;
  // Returns false if the bytes are malformed.
  bool (*deliver)(std::string_view serialized, RecordSink& sink);
};

// Delivers the whole fields at the start of the message, and reports the rest as a defect.
void read_whole_message(ByteSource& source, const WholeMessage& format, RecordSink& sink);

}  // namespace mlog
