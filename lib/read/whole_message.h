// The formats that are one protobuf message, with no length before it.
#pragma once

#include <optional>
#include <string_view>

#include "read/byte_source.h"
#include "read/record_sink.h"

namespace mlog {

// Reads the MemoryDump that TF_BFC_MEMORY_DUMP writes.
void read_memory_dump(ByteSource& source, RecordSink& sink);
// Reads the profiler's XSpace.
void read_profile(ByteSource& source, RecordSink& sink);

// A length-delimited field, which the end of the bytes may have cut short.
struct NestedField {
  uint32_t number;
  std::string_view body;
  bool whole;
};

// Takes fields from the front of `bytes` up to and including the next length-delimited one.
// Nothing at the end of the bytes, or where they are not protobuf.
std::optional<NestedField> take_nested_field(std::string_view& bytes);

}  // namespace mlog
