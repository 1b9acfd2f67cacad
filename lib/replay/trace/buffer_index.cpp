#include "replay/trace/buffer_index.h"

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
  if (entry == by_address_.end()) return nullptr;
  return &entry->second;
}

const TracedBuffer* BufferIndex::with_id(int64_t id) const {
  const auto entry = by_id_.find(id);
  if (entry == by_id_.end()) return nullptr;
  return entry->second;
}

const TracedBuffer* BufferIndex::overlapping(uint64_t address, Bytes size) const {
  auto entry = by_address_.lower_bound(address);
  if (entry != by_address_.end() && entry->first - address < static_cast<uint64_t>(size)) return &entry->second;
  if (entry == by_address_.begin()) return nullptr;
  --entry;
  if (address - entry->first >= static_cast<uint64_t>(entry->second.bytes)) return nullptr;
  return &entry->second;
}

const TracedBuffer* BufferIndex::next_after(uint64_t address) const {
  const auto entry = by_address_.upper_bound(address);
  if (entry == by_address_.end()) return nullptr;
  return &entry->second;
}

const TracedBuffer* BufferIndex::newest_of_size(Bytes requested) const {
  const auto entry = by_size_.lower_bound({requested, false, INT64_MIN});
  if (entry == by_size_.end() || entry->second->requested != requested) return nullptr;
  return entry->second;
}

}  // namespace mlog
