// The lines that TF_CPP_VMODULE=bfc_allocator=3 switches on.
#pragma once

#include <optional>
#include <string_view>

#include "model/record.h"

namespace mlog {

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

}  // namespace mlog
