#pragma once

#include <optional>
#include <vector>

#include "analyze/holders.h"
#include "base/pattern.h"

namespace mlog {

enum class ChunkState : uint8_t { kAll, kInUse, kFree };

struct ChunkFilter {
  ChunkState state = ChunkState::kAll;
  std::optional<Pattern> kernel{};
};

struct ChunkRow {
  const Chunk* chunk;
  Holder holder;
  int64_t region;                    // From 1.
  std::optional<Bytes> requested{};  // A free chunk's is left over from its last use, and so is not given.
  std::optional<int64_t> age{};      // In actions of the allocator. Only a debug build counts them.
};

// By address.
std::vector<ChunkRow> list_chunks(const LoggedFailure& logged, const PoolLayout& layout, const Names& names,
                                  const ChunkFilter& filter);

}  // namespace mlog
