#pragma once

#include <vector>

#include "base/containers.h"
#include "replay/slots/slots_by_id.h"
#include "replay/trace/buffer_index.h"

namespace mlog {

// The buffers that one allocator's trace shows. Each is live, or freed by a guess among several of one size. A later
// allocation confirms the guess or shows it wrong. A reference to a buffer lasts until the next add().
class TracedPool {
 public:
  // Unlike a reference or a key, it never comes to mean another buffer.
  struct Handle {
    Slot slot = kNoSlot;
    Ordinal serial = 0;

    bool operator==(const Handle&) const = default;
  };

  TracedPool() = default;
  TracedPool(const TracedPool&) = delete;
  TracedPool& operator=(const TracedPool&) = delete;

  // No buffer may be at its address.
  TracedBuffer& add(const TracedBuffer& buffer);
  void remove(TracedBuffer& buffer);
  // `position` is that of the free in the merger's queue.
  void guess_free(TracedBuffer& live, Ordinal position);
  void take_back_guess(TracedBuffer& guessed);
  Ordinal position_of_free(const TracedBuffer& guessed) const { return free_positions_.at(buffers_.slot_of(guessed)); }

  // Another buffer that had this id is no longer found under it.
  void set_id(TracedBuffer& live, int64_t id);

  // Each gives null if there is none.
  TracedBuffer* at(uint64_t address);
  TracedBuffer* live_with_id(int64_t id);
  TracedBuffer* find(Handle handle);

  Handle handle_of(const TracedBuffer& buffer) const { return {buffers_.slot_of(buffer), buffer.serial}; }
  BufferIndex& live() { return live_; }
  BufferIndex& guessed() { return guessed_; }
  // What the ledger knows it by. Real ids are positive, so these never meet one. A later buffer may get the same key.
  int64_t key_of(const TracedBuffer& buffer) const { return -1 - int64_t{buffers_.slot_of(buffer)}; }

 private:
  Slot& hint_for(uint64_t address) { return hints_[IntegerHash()(address) & (hints_.size() - 1)]; }
  void list_by_id(const TracedBuffer& buffer);
  void unlist_by_id(const TracedBuffer& buffer);

  Slots<TracedBuffer> buffers_;
  BufferIndex live_{buffers_, TracedState::kLive};
  BufferIndex guessed_{buffers_, TracedState::kGuessed};
  SlotsById<TracedBuffer> live_by_id_{buffers_};
  IntegerMap<Slot, Ordinal> free_positions_;
  // Most records give an address. This has the buffer that was last seen there, or at one with the same hash.
  std::vector<Slot> hints_{kNoSlot};
};

}  // namespace mlog
