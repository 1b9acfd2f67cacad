#include "replay/trace/traced_pool.h"

namespace mlog {
namespace {

// So few addresses share a hint that it seldom fails, and all of them fit in the processor's cache.
constexpr size_t kHintsForEachBuffer = 8;
constexpr size_t kMostHints = 16'384;

}  // namespace

TracedBuffer& TracedPool::add(const TracedBuffer& buffer) {
  const Slot slot = buffers_.add(buffer);
  if (hints_.size() < kMostHints && hints_.size() < slot * kHintsForEachBuffer)
    hints_.assign(2 * hints_.size(), kNoSlot);
  hint_for(buffer.address) = slot;
  TracedBuffer& added = buffers_[slot];
  live_.add(added);
  list_by_id(added);
  return added;
}

void TracedPool::remove(TracedBuffer& buffer) {
  const Slot slot = buffers_.slot_of(buffer);
  if (buffer.state == TracedState::kGuessed) {
    guessed_.remove(buffer);
    free_positions_.erase(slot);
  } else {
    live_.remove(buffer);
    unlist_by_id(buffer);
  }
  buffers_.vacate(slot);
}

void TracedPool::guess_free(TracedBuffer& live, Ordinal position) {
  live_.remove(live);
  unlist_by_id(live);
  guessed_.add(live);
  free_positions_[buffers_.slot_of(live)] = position;
}

void TracedPool::take_back_guess(TracedBuffer& guessed) {
  free_positions_.erase(buffers_.slot_of(guessed));
  guessed_.remove(guessed);
  live_.add(guessed);
  list_by_id(guessed);
}

void TracedPool::set_id(TracedBuffer& live, int64_t id) {
  if (id == live.id && live_with_id(id) == &live) return;
  unlist_by_id(live);
  live.id = id;
  list_by_id(live);
}

TracedBuffer* TracedPool::at(uint64_t address) {
  Slot& hint = hint_for(address);
  if (hint != kNoSlot && buffers_[hint].address == address && buffers_[hint].state != TracedState::kGone) {
    return &buffers_[hint];
  }
  TracedBuffer* buffer = live_.at(address);
  if (buffer == nullptr) buffer = guessed_.at(address);
  if (buffer != nullptr) hint = buffers_.slot_of(*buffer);
  return buffer;
}

TracedBuffer* TracedPool::live_with_id(int64_t id) {
  const Slot slot = live_by_id_.find(id);
  if (slot == kNoSlot) return nullptr;
  return &buffers_[slot];
}

TracedBuffer* TracedPool::find(Handle handle) {
  TracedBuffer& buffer = buffers_[handle.slot];
  return buffer.serial == handle.serial && buffer.state != TracedState::kGone ? &buffer : nullptr;
}

void TracedPool::list_by_id(const TracedBuffer& buffer) {
  if (buffer.id == 0) return;
  if (const Slot rival = live_by_id_.find(buffer.id); rival != kNoSlot) live_by_id_.remove(rival);
  live_by_id_.add(buffers_.slot_of(buffer));
}

void TracedPool::unlist_by_id(const TracedBuffer& buffer) {
  const Slot slot = buffers_.slot_of(buffer);
  if (live_by_id_.find(buffer.id) == slot) live_by_id_.remove(slot);
}

}  // namespace mlog
