// The MemoryDump that TF_BFC_MEMORY_DUMP writes.
#pragma once

#include "io/byte_source.h"
#include "model/record_sink.h"
#include "read/read_options.h"
#include "read/sniffing.h"

namespace memlog::tensorflow {
class MemChunk;
class MemoryDump;
}  // namespace memlog::tensorflow

namespace mlog {

Likeness sniff_memory_dump(std::string_view head);
void read_memory_dump(ByteSource& source, const ReadOptions& options, RecordSink& sink);

Chunk chunk_from_message(const ::memlog::tensorflow::MemChunk& chunk);
// Its name, lists and counts. The bytes in use and the peak are left to the caller, who knows how exact they are.
Failure failure_from_dump(const ::memlog::tensorflow::MemoryDump& dump);

}  // namespace mlog
