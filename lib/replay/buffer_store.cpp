#include "replay/buffer_store.h"

#include <algorithm>

namespace mlog {

void BufferStore::insert(int64_t key, const Buffer& buffer) {
  if (vacant_.empty()) {
    vacant_.push_back(static_cast<uint32_t>(slots_.size()));
    slots_.emplace_back();
  }
  slots_[vacant_.back()] = buffer;
  at_or_add(slots_by_key_, buffer.allocator).emplace(key, vacant_.back());
  vacant_.pop_back();
  if (has_extent(buffer)) inferred_[{buffer.allocator, buffer.address}] = {key, buffer.bytes};
}

std::optional<Buffer> BufferStore::extract(AllocatorId allocator, int64_t key) {
  auto& slots = at_or_add(slots_by_key_, allocator);
  const auto entry = slots.find(key);
  if (entry == slots.end()) return std::nullopt;
  const Buffer buffer = slots_[entry->second];
  slots_[entry->second].born = 0;
  vacant_.push_back(entry->second);
  slots.erase(key);
  if (has_extent(buffer)) inferred_.erase({allocator, buffer.address});
  return buffer;
}

std::optional<AllocatorId> BufferStore::only_holder_of(int64_t key) const {
  // A job has a few allocators. Searching thousands for each free would take quadratic time.
  constexpr size_t kMostSearched = 64;
  if (slots_by_key_.size() > kMostSearched) return std::nullopt;
  std::optional<AllocatorId> holder;
  for (AllocatorId allocator; allocator.index < slots_by_key_.size(); ++allocator.index) {
    if (!slots_by_key_[allocator.index].contains(key)) continue;
    if (holder) return std::nullopt;
    holder = allocator;
  }
  return holder;
}

std::optional<int64_t> BufferStore::inferred_overlapping(AllocatorId allocator, uint64_t address, Bytes bytes) const {
  if (address == 0 || bytes == 0) return std::nullopt;
  // Inferred buffers never overlap each other, so only the last one that starts before the range's end can.
  const uint64_t last = address + std::min(static_cast<uint64_t>(bytes - 1), UINT64_MAX - address);
  const auto after = inferred_.upper_bound({allocator, last});
  if (after == inferred_.begin()) return std::nullopt;
  const auto& [place, extent] = *std::prev(after);
  const auto& [its_allocator, start] = place;
  const bool overlaps = start >= address || address - start < static_cast<uint64_t>(extent.bytes);
  if (its_allocator != allocator || !overlaps) return std::nullopt;
  return extent.key;
}

std::vector<Buffer> BufferStore::live_on(AllocatorId allocator) const {
  std::vector<Buffer> live;
  std::ranges::copy_if(slots_, std::back_inserter(live),
                       [&](const Buffer& buffer) { return buffer.born != 0 && buffer.allocator == allocator; });
  return live;
}

std::vector<const Buffer*> BufferStore::by_address() const {
  std::vector<const Buffer*> live;
  for (const Buffer& buffer : slots_) {
    if (buffer.born != 0 && buffer.address != 0) live.push_back(&buffer);
  }
  std::ranges::sort(live, {}, &Buffer::address);
  return live;
}

std::vector<Buffer> BufferStore::take_all() {
  slots_by_key_.clear();
  std::erase_if(slots_, [](const Buffer& buffer) { return buffer.born == 0; });
  return std::move(slots_);
}

}  // namespace mlog
