#include "analyze/chunk_list.h"

#include <algorithm>

namespace mlog {
namespace {

bool passes(const ChunkFilter& filter, const Chunk& chunk, const Holder& holder) {
  if (filter.state == ChunkState::kInUse && !chunk.in_use) return false;
  if (filter.state == ChunkState::kFree && chunk.in_use) return false;
  if (!filter.kernel) return true;
  return chunk.in_use && (filter.kernel->found_in(holder.kernel) || filter.kernel->found_in(chunk.op_name));
}

}  // namespace

std::vector<ChunkRow> list_chunks(const LoggedFailure& logged, const PoolLayout& layout, const Names& names,
                                  const ChunkFilter& filter) {
  uint64_t latest_action = 0;
  for (const Chunk* chunk : layout.chunks) latest_action = std::max(latest_action, chunk->action_count);
  std::vector<Holder> holders = name_chunks(logged, layout.chunks, names);
  std::vector<ChunkRow> rows;
  int64_t region = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const Chunk& chunk = *layout.chunks[i];
    if (layout.begins_region[i]) ++region;
    if (!passes(filter, chunk, holders[i])) continue;
    ChunkRow& row = rows.emplace_back(ChunkRow{&chunk, std::move(holders[i]), region});
    if (chunk.in_use && !logged.failure.from_text) {
      row.requested = chunk.requested_size;
    } else if (row.holder.buffer != nullptr) {
      row.requested = row.holder.buffer->requested;
    }
    if (chunk.action_count != 0) {
      row.age = static_cast<int64_t>(std::min<uint64_t>(latest_action - chunk.action_count, INT64_MAX));
    }
  }
  return rows;
}

}  // namespace mlog
