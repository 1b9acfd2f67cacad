// The messages of a text log that are records: TensorFlow's memory records, its allocator's trace, its executor's
// kernels, and memlog's own. Each parser knows one message, and nothing of what stands around it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/pipeline.h"
#include "model/record.h"

namespace mlog {

enum class TextRecord : uint8_t {
  kParsed,
  kNotARecord,  // The marker is only mentioned, as in a shell command.
  kUnfinished,  // The text ends before the closing brace.
  kMalformed,
};

// A memory record: `__LOG_MEMORY__ MemoryLogStep { step_id: 1 }`. `text` begins just after the marker. On success it is
// left just after the closing brace.
TextRecord parse_text_record(std::string_view& text, Record& record, Arena& arena);

// The lines that TF_CPP_VMODULE=bfc_allocator=3 switches on.
enum class TraceLine : uint8_t {
  kNone,
  kRecord,
  kGrowth,   // Names the allocator whose region comes next; the region's own line does not.
  kChatter,  // Part of the trace, but says nothing that another line does not.
};

// Fills in `record` for kRecord, and only its allocator for kGrowth.
TraceLine parse_trace_line(std::string_view line, Record& record);

// The executor's "Process node: 7 step 42 {{node NAME}} = Op[...](INPUTS)". Returns what precedes the logger's file
// name.
std::optional<std::string_view> parse_kernel_line(std::string_view line, Record& record);

// The frequent messages, only as they are printed, to the last space, and with nothing after them. The general parsers
// read these too, and all the rest. With them alone, a line takes 1.4 to 1.7 times as long.
// A tensor's memory record, from just after the marker.
bool parse_exact_record(std::string_view message, Record& record, Arena& arena);
// A memlog.Record of the trace, of an op or of a kernel, from just after the marker.
bool parse_exact_own_record(std::string_view message, Record& record);
// The same for the facts that come with each iteration of each loop. It gives the record's bytes.
std::optional<std::string> parse_exact_fact(std::string_view message);
// An allocation or a free of the trace, from just after the name of the allocator's source file.
TraceLine parse_exact_trace(std::string_view text, Record& record);

}  // namespace mlog
