// The rules of TensorFlow's "best fit with coalescing" allocator, and a pool that follows them, for forecasts.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/sizes.h"
#include "model/account.h"
#include "model/failure.h"

namespace mlog {

// It hands out multiples of 256 bytes.
constexpr Bytes kChunkAlignment = 256;
constexpr int32_t kBinCount = 21;
// Of a chunk in use, and of the gap between the two ends of a pool that is filled from both.
constexpr int32_t kNoBin = -1;

constexpr Bytes round_to_chunk(Bytes bytes) {
  return (bytes + kChunkAlignment - 1) / kChunkAlignment * kChunkAlignment;
}

constexpr Bytes smallest_chunk_in_bin(int32_t bin) { return kChunkAlignment << bin; }

// The bin that holds free chunks of this size.
constexpr int32_t bin_of(Bytes size) {
  const auto multiples = static_cast<uint64_t>(std::max(size, kChunkAlignment) / kChunkAlignment);
  return std::min(kBinCount - 1, 63 - std::countl_zero(multiples));
}

// The size of the chunk that a request gets, from a free chunk of `available` bytes.
constexpr Bytes chunk_size_for(Bytes requested, std::optional<Bytes> available) {
  constexpr Bytes kMostPadding = 128 * kMiB;
  const Bytes rounded = round_to_chunk(requested);
  if (!available || *available < rounded) return rounded;
  const bool is_split = *available >= 2 * rounded || *available - rounded >= kMostPadding;
  if (is_split) return rounded;
  return *available;
}

inline bool is_central_gap(const Chunk& chunk) { return !chunk.in_use && chunk.bin == kNoBin; }

// A pool that grows takes regions of this size, and then of twice as much each time.
constexpr Bytes kFirstRegion = 2 * kMiB;

// Whether the allocator took its whole limit at once, as it does on a GPU by default.
inline bool is_whole_pool(const PoolRegions& regions) {
  return regions.count == 1 && !std::has_single_bit(static_cast<uint64_t>(regions.first));
}

// Whether a dump has all the bins, and they count the chunks in use too. Up to TensorFlow 1.3 they do not.
inline bool bins_cover_pool(const Failure& failure) {
  return std::ssize(failure.bins) == kBinCount && std::ranges::any_of(failure.bins, &Bin::chunks_in_use);
}

struct PoolRules {
  Bytes limit = kMaxBytes;
  bool grows = false;  // Otherwise it takes its whole limit at once.
};

// Does what the BFC allocator would with a series of requests. Its regions never join, and are never given back.
class BfcPool {
 public:
  using Address = Bytes;

  explicit BfcPool(const PoolRules& rules);

  // Nothing if it is out of memory.
  std::optional<Address> allocate(Bytes requested);
  void release(Address address);
  Bytes in_use() const { return in_use_; }

 private:
  struct PoolChunk {
    Bytes size;
    bool in_use;
  };
  using Chunks = std::map<Address, PoolChunk>;

  bool extend(Bytes rounded);
  void add_free(Address address, Bytes size);
  void merge_with_next(Chunks::iterator chunk);

  Bytes unclaimed_;
  Bytes next_region_;
  Address lowest_ = 2 * kMaxBytes;
  Bytes in_use_ = 0;
  Chunks chunks_;
  std::set<std::pair<Bytes, Address>> free_;  // Best fit first.
};

}  // namespace mlog
