#pragma once

#include <absl/container/btree_map.h>

#include "base/containers.h"
#include "replay/trace/traced_buffer.h"

namespace mlog {

// Those of a pool's buffers that are in one state, by address and by requested size. No two have the same address.
class BufferIndex {
 public:
  struct Neighbours {
    TracedBuffer* below = nullptr;
    TracedBuffer* at_or_above = nullptr;

    // One that lies in the `size` bytes from the address whose neighbours these are.
    TracedBuffer* overlapping(uint64_t address, Bytes size) const;
  };

  BufferIndex(Slots<TracedBuffer>& buffers, TracedState state) : buffers_(buffers), state_(state) {}

  // Both set its state.
  void add(TracedBuffer& buffer);
  void remove(TracedBuffer& buffer);
  void mark_as_recorded(TracedBuffer& buffer);

  bool empty() const { return size_ == 0; }
  // Each gives null if there is none.
  TracedBuffer* at(uint64_t address) const;
  Neighbours neighbours_of(uint64_t address);
  // Of those with this requested size, the newest; unrecorded ones come first.
  TracedBuffer* newest_of_size(Bytes requested) const;
  bool has_several_of_size(Bytes requested) const;
  // The next older of its size, among the recorded or the unrecorded. That is itself if it is the only one.
  TracedBuffer& older_than(const TracedBuffer& buffer) const { return buffers_[buffer.older]; }

 private:
  // Two rings, each from its newest buffer to older ones and around again.
  struct SameSize {
    Slot unrecorded = kNoSlot;
    Slot recorded = kNoSlot;

    Slot& ring_of(const TracedBuffer& buffer) { return buffer.recorded ? recorded : unrecorded; }
  };

  using ByAddress = absl::btree_map<uint64_t, Slot>;

  bool is_stale(const ByAddress::value_type& entry) const;
  void drop_stale_entries();
  void link(TracedBuffer& buffer, Slot& newest);
  void unlink(const TracedBuffer& buffer, Slot& newest);
  Slot next_older_than(const TracedBuffer& buffer, Slot newest) const;

  Slots<TracedBuffer>& buffers_;
  TracedState state_;
  size_t size_ = 0;
  // An entry outlasts its buffer until it is in the way, since the next buffer often comes to the same address.
  ByAddress by_address_;
  // Where neighbours_of() last looked, which is where the next buffer is likely to go.
  ByAddress::iterator likely_place_ = by_address_.end();
  IntegerMap<Bytes, SameSize> by_size_;
};

}  // namespace mlog
