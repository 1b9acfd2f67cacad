#include "tf/bfc.h"

namespace mlog {

BfcPool::BfcPool(const PoolRules& rules)
    : unclaimed_(rules.limit / kChunkAlignment * kChunkAlignment),
      next_region_(rules.grows ? kFirstRegion : unclaimed_) {}

std::optional<BfcPool::Address> BfcPool::allocate(Bytes requested) {
  const Bytes rounded = round_to_chunk(std::max<Bytes>(requested, 1));
  auto best = free_.lower_bound({rounded, 0});
  if (best == free_.end()) {
    if (!extend(rounded)) return std::nullopt;
    best = free_.lower_bound({rounded, 0});
  }
  const auto [available, address] = *best;
  free_.erase(best);
  const Bytes size = chunk_size_for(rounded, available);
  chunks_[address] = {size, true};
  if (size < available) add_free(address + size, available - size);
  in_use_ += size;
  return address;
}

void BfcPool::release(Address address) {
  const auto chunk = chunks_.find(address);
  in_use_ -= chunk->second.size;
  add_free(address, chunk->second.size);
  merge_with_next(chunk);
  if (chunk != chunks_.begin()) merge_with_next(std::prev(chunk));
}

bool BfcPool::extend(Bytes rounded) {
  if (rounded > unclaimed_) return false;
  const bool had_to_double = rounded > next_region_;
  while (rounded > next_region_) next_region_ *= 2;
  const Bytes size = std::min(next_region_, unclaimed_);
  if (!had_to_double) next_region_ = std::min(2 * next_region_, kMaxBytes);
  unclaimed_ -= size;
  // The system maps each region below the last. The gap keeps them apart.
  lowest_ -= size + kChunkAlignment;
  add_free(lowest_, size);
  return true;
}

void BfcPool::add_free(Address address, Bytes size) {
  chunks_[address] = {size, false};
  free_.emplace(size, address);
}

void BfcPool::merge_with_next(Chunks::iterator chunk) {
  const auto next = std::next(chunk);
  if (next == chunks_.end() || chunk->second.in_use || next->second.in_use) return;
  if (chunk->first + chunk->second.size != next->first) return;
  free_.erase({chunk->second.size, chunk->first});
  free_.erase({next->second.size, next->first});
  add_free(chunk->first, chunk->second.size + next->second.size);
  chunks_.erase(next);
}

}  // namespace mlog
