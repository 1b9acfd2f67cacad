#include "formats/failure/dump_reader.h"

#include "base/text.h"
#include "bfc_memory_map.pb.h"
#include "formats/failure/sound_sizes.h"
#include "formats/framing.h"
#include "formats/whole_message.h"

namespace mlog {
namespace {

bool deliver_memory_dump(std::string_view serialized, RecordSink& sink) {
  ::memlog::tensorflow::MemoryDump dump;
  if (!dump.ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) return false;
  Failure failure = failure_from_dump(dump);
  if (dump.has_stats()) {
    failure.in_use = Figure{dump.stats().bytes_in_use()};
    failure.peak = Figure{dump.stats().peak_bytes_in_use()};
  }
  deliver_failure(std::move(failure), sink);
  return true;
}

}  // namespace

// The allocator's name, then a bin, a chunk or the statistics.
Likeness sniff_memory_dump(std::string_view head) {
  constexpr std::string_view kTagsAfterName = "\x12\x1a\x2a";
  if (!head.starts_with('\n')) return Likeness::kNo;
  const std::optional<NestedField> name = take_nested_field(head);
  if (!name || !name->whole || !looks_like_name(name->body) || head.empty()) return Likeness::kNo;
  if (!is_one_of(head[0], kTagsAfterName) || looks_like_text(head)) return Likeness::kNo;
  return Likeness::kCertain;
}

void read_memory_dump(ByteSource& source, const ReadOptions& /*options*/, RecordSink& sink) {
  read_whole_message(source, {"an allocator's dump", kMaxRecordBytes, deliver_memory_dump}, sink);
}

Chunk chunk_from_message(const ::memlog::tensorflow::MemChunk& chunk) {
  return {chunk.address(),
          chunk.size(),
          chunk.requested_size(),
          chunk.bin(),
          chunk.in_use(),
          chunk.op_name(),
          chunk.freed_at_count(),
          chunk.action_count(),
          static_cast<int64_t>(chunk.step_id())};
}

Failure failure_from_dump(const ::memlog::tensorflow::MemoryDump& dump) {
  Failure failure;
  failure.allocator = dump.allocator_name();
  failure.allocation_count = dump.stats().num_allocs();
  failure.largest_allocation = dump.stats().largest_alloc_size();
  for (const auto& chunk : dump.chunk()) failure.chunks.push_back(chunk_from_message(chunk));
  for (const auto& bin : dump.bin_summary()) {
    failure.bins.push_back({bin.bin(), bin.total_bytes_in_use(), bin.total_bytes_in_bin(), bin.total_chunks_in_use(),
                            bin.total_chunks_in_bin()});
  }
  for (const auto& sample : dump.snap_shot()) failure.history.push_back({sample.action_count(), sample.size()});
  return failure;
}

}  // namespace mlog
