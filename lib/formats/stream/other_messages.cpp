#include "formats/stream/other_messages.h"

#include "bfc_memory_map.pb.h"
#include "log_memory.pb.h"
#include "formats/failure/dump_reader.h"
#include "formats/framing.h"
#include "formats/sniffing.h"

namespace mlog {
namespace {

// A parse alone proves nothing, as a field of the wrong type is kept as an unknown one.
bool parses_whole(std::string_view bytes, google::protobuf::Message& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
         message.GetReflection()->GetUnknownFields(message).empty();
}

bool is_allocation_description(std::string_view bytes) {
  ::memlog::tensorflow::AllocationDescription description;
  return parses_whole(bytes, description) && description.requested_bytes() > 0 &&
         looks_like_name(description.allocator_name());
}

}  // namespace

bool is_memory_chunk(std::string_view message) { return decode_memory_chunk(message).has_value(); }

std::optional<Chunk> decode_memory_chunk(std::string_view message) {
  ::memlog::tensorflow::MemChunk chunk;
  if (!parses_whole(message, chunk) || chunk.size() == 0) return std::nullopt;
  return chunk_from_message(chunk);
}

Failure failure_from_chunks(std::vector<Chunk> chunks) {
  Bytes in_use = 0;
  for (const Chunk& chunk : chunks) {
    // A sum that is out of range stays so, and is dropped with the chunks.
    if (chunk.in_use && is_valid_size(chunk.size) && is_valid_size(in_use)) in_use += chunk.size;
  }
  Failure failure;
  failure.in_use = Figure{in_use};
  failure.chunks = std::move(chunks);
  return failure;
}

bool begins_with_allocation_description(std::string_view head) {
  const FrameHeader frame = read_frame_header(head);
  if (frame.fits_in(head.size()) && is_allocation_description(head.substr(frame.header_size, frame.body_size))) {
    return true;
  }
  return is_allocation_description(head);
}

}  // namespace mlog
