#pragma once

#include <map>
#include <memory_resource>
#include <tuple>

#include "base/hash_map.h"
#include "base/sizes.h"

namespace mlog {

struct TracedBuffer {
  int64_t serial = 0;  // Its place among the traced allocations. Never changes.
  int64_t id = 0;      // The allocator's id: its place again, until a record says otherwise. 0: unknown.
  uint64_t address = 0;
  Bytes requested = 0;
  Bytes bytes = 0;
  // Places in the merger's queue: of its allocation; of the event that last made it live; of its guessed free.
  uint64_t queue_position = 0;
  uint64_t live_position = 0;
  uint64_t free_position = 0;
  bool recorded = false;  // An allocation record names it, so a record will announce its free too.
  bool raw = false;
  bool exact = false;  // A record gave its size.
};

// Buffers by address, by id and by requested size.
class BufferIndex {
 public:
  void insert(const TracedBuffer& buffer);
  TracedBuffer extract(uint64_t address);

  const TracedBuffer* at(uint64_t address) const;
  const TracedBuffer* with_id(int64_t id) const;
  const TracedBuffer* overlapping(uint64_t address, Bytes size) const;
  const TracedBuffer* next_after(uint64_t address) const;
  // Of those with this requested size, the newest; unrecorded ones come first.
  const TracedBuffer* newest_of_size(Bytes requested) const;

 private:
  using SizeKey = std::tuple<Bytes, bool, int64_t>;
  static SizeKey size_key(const TracedBuffer& buffer) { return {buffer.requested, buffer.recorded, -buffer.serial}; }

  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<uint64_t, TracedBuffer> by_address_{&nodes_};
  std::pmr::map<SizeKey, const TracedBuffer*> by_size_{&nodes_};
  IntegerMap<int64_t, const TracedBuffer*> by_id_;
};

}  // namespace mlog
