// The text of one memory record: `__LOG_MEMORY__ MemoryLogStep { step_id: 1 }`.
#pragma once

#include <string_view>

#include "model/record.h"
#include "formats/batch.h"
#include "formats/text/text_cursor.h"

namespace mlog {

enum class TextRecord : uint8_t {
  kParsed,
  kNotARecord,  // The marker is only mentioned, as in a shell command.
  kUnfinished,  // The text ends before the closing brace.
  kMalformed,
};

// `text` begins just after the marker. On success it is left just after the closing brace.
TextRecord parse_text_record(std::string_view& text, Record& record, Arena& arena);

// Newer protobuf puts "goo.gle/debugonly" or the like before a message's first field, to break parsers.
void skip_debug_marker(TextCursor& text);

}  // namespace mlog
