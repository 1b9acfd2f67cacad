#include "replay/traced_pool.h"

#include "read/notice.h"

namespace mlog {

void BufferIndex::insert(const TracedBuffer& buffer) {
  if (by_address_.contains(buffer.address)) extract(buffer.address);
  const TracedBuffer* stored = &by_address_.emplace(buffer.address, buffer).first->second;
  by_size_[size_key(buffer)] = stored;
  if (buffer.id != 0) by_id_[buffer.id] = stored;
}

TracedBuffer BufferIndex::extract(uint64_t address) {
  const auto entry = by_address_.find(address);
  const TracedBuffer buffer = entry->second;
  if (with_id(buffer.id) == &entry->second) by_id_.erase(buffer.id);
  by_size_.erase(size_key(buffer));
  by_address_.erase(entry);
  return buffer;
}

const TracedBuffer* BufferIndex::at(uint64_t address) const {
  const auto entry = by_address_.find(address);
  return entry == by_address_.end() ? nullptr : &entry->second;
}

const TracedBuffer* BufferIndex::with_id(int64_t id) const {
  const auto entry = by_id_.find(id);
  return entry == by_id_.end() ? nullptr : entry->second;
}

const TracedBuffer* BufferIndex::overlapping(uint64_t address, Bytes size) const {
  auto entry = by_address_.lower_bound(address);
  if (entry != by_address_.end() && entry->first - address < static_cast<uint64_t>(size)) return &entry->second;
  if (entry == by_address_.begin()) return nullptr;
  --entry;
  return address - entry->first < static_cast<uint64_t>(entry->second.bytes) ? &entry->second : nullptr;
}

const TracedBuffer* BufferIndex::next_after(uint64_t address) const {
  const auto entry = by_address_.upper_bound(address);
  return entry == by_address_.end() ? nullptr : &entry->second;
}

const TracedBuffer* BufferIndex::newest_of_size(Bytes requested) const {
  const auto entry = by_size_.lower_bound({requested, false, INT64_MIN});
  return entry != by_size_.end() && entry->second->requested == requested ? entry->second : nullptr;
}

Bytes chunk_size_for(Bytes requested, std::optional<Bytes> available) {
  constexpr Bytes kMostPadding = 128 * kMiB;
  const Bytes rounded = round_to_chunk(requested);
  if (!available || *available < rounded) return rounded;
  const bool split = *available >= 2 * rounded || *available - rounded >= kMostPadding;
  return split ? rounded : *available;
}

}  // namespace mlog
