// What the chunks of a dump say about the pool: how it is laid out, whose they are, and which are in the way.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "model/failure.h"
#include "model/names.h"

namespace mlog {

struct PoolLayout {
  std::vector<const Chunk*> chunks;  // By address. They point into the failure.
  std::vector<bool> begins_region;
  Bytes in_use = 0;
  Bytes free = 0;
  Bytes largest_free = 0;
  bool complete = false;  // The list agrees with the dump's totals. Otherwise the figures above are of no use.
};

PoolLayout lay_out(const Failure& failure);

struct FreeChunks {
  Bytes bytes = 0;
  int64_t count = 0;
};

// A paste may lack some bins, so there were at least these.
FreeChunks free_chunks_in_bins(const Failure& failure);

// The pool cut into equal cells, with the share of each that is in use. Empty for an empty pool.
std::vector<double> use_by_cell(const PoolLayout& layout, size_t cells);

// The fewest chunks, and then the fewest bytes, whose release would leave `request` free in one piece.
std::vector<const Chunk*> chunks_in_the_way(const PoolLayout& layout, Bytes request);

// A text dump rounds its bins' bytes, but a whole chunk list gives them exactly.
std::vector<Bin> most_exact_bins(const Failure& failure, const PoolLayout& layout);

// Chunks in use, and what is known of their content.
struct ChunkOwner {
  std::string kernel;  // From the records or from a debug build; empty where neither has it.
  Bytes bytes = 0;
  int64_t buffers = 0;
  uint64_t address = 0;                  // Of the largest.
  const Buffer* buffer = nullptr;        // The largest, where a record describes it.
  const ListedBuffer* listed = nullptr;  // Or where the error does.

  PlaceId place() const { return buffer != nullptr ? buffer->place : PlaceId{}; }
};

// One for each chunk, in their order.
std::vector<ChunkOwner> name_chunks(std::span<const Buffer> live, std::span<const Chunk* const> chunks,
                                    const Names& names);

// One for each kernel and place, largest first. If no chunk has a name, those that the error lists.
std::vector<ChunkOwner> holders_by_kernel(const LoggedFailure& logged, std::span<const Buffer> live,
                                          const PoolLayout& layout, const Names& names);

enum class ChunkState : uint8_t { kAll, kInUse, kFree };

struct ChunkFilter {
  ChunkState state = ChunkState::kAll;
  std::optional<Pattern> kernel{};
};

struct ChunkRow {
  const Chunk* chunk;
  ChunkOwner holder;
  int64_t region;                    // From 1.
  std::optional<Bytes> requested{};  // A free chunk's is left over from its last use, and so is not given.
  std::optional<int64_t> age{};      // In actions of the allocator. Only a debug build counts them.
};

// By address.
std::vector<ChunkRow> list_chunks(const LoggedFailure& logged, std::span<const Buffer> live, const PoolLayout& layout,
                                  const Names& names, const ChunkFilter& filter);

}  // namespace mlog
