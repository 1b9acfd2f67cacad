// The MemoryDump that TF_BFC_MEMORY_DUMP writes.
#pragma once

#include "formats/read_options.h"
#include "formats/sniffing.h"
#include "io/input.h"
#include "model/notice.h"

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
