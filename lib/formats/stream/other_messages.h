// TensorFlow's messages about memory that are not records, told by their fields.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/failure.h"

namespace mlog {

bool is_memory_chunk(std::string_view message);
std::optional<Chunk> decode_memory_chunk(std::string_view message);
// A stream of chunks is a dump, with no totals but their own.
Failure failure_from_chunks(std::vector<Chunk> chunks);

// Whether a file begins with an AllocationDescription, alone or after its length.
bool begins_with_allocation_description(std::string_view head);

}  // namespace mlog
