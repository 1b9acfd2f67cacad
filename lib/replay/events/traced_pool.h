// One allocator's pool, as its trace shows it: the regions, the buffers in them, and the kernels that made and read
// those. The trace gives no address for a free, so this is what the trace merger guesses by.
#pragma once

#include <absl/container/btree_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/containers.h"
#include "base/sizes.h"
#include "model/ids.h"
#include "replay/events/slots.h"

namespace mlog {

// The stretches of addresses that an allocator's pool is made of.
class Regions {
 public:
  void add(uint64_t start, Bytes bytes);
  // Some pools join the regions that touch, and some do not. A buffer that lies across a seam shows which this is.
  // Returns end_at(address).
  std::optional<uint64_t> note_buffer(uint64_t address, Bytes bytes);
  bool empty() const { return ends_.empty(); }
  // Of the region that holds the address.
  std::optional<uint64_t> end_at(uint64_t address) const;
  const std::map<uint64_t, uint64_t>& ends() const { return ends_; }
  bool joins() const { return joins_; }
  void join_all();

 private:
  void join_with_next(uint64_t start);

  std::map<uint64_t, uint64_t> ends_;  // By start.
  bool joins_ = false;
};

// A count that may wrap around. Only the difference between two is used, and only a small one decides anything.
using Ordinal = uint32_t;

constexpr bool comes_before(Ordinal a, Ordinal b) { return static_cast<int32_t>(b - a) > 0; }

enum class TracedState : uint8_t {
  kLive,
  kGuessed,  // It is taken for freed, but another of its size may have been meant.
  kGone,
};

// There is one for each live buffer, so it is kept small.
struct TracedBuffer {
  int64_t id = 0;  // The allocator's id: counted out, until a record says otherwise. 0: unknown.
  uint64_t address = 0;
  Bytes requested = 0;
  Bytes bytes = 0;
  Ordinal serial = 0;  // Its place among the traced allocations.
  // Places in the merger's queue: of its allocation, and of the event that last made it live.
  Ordinal queue_position = 0;
  Ordinal live_position = 0;
  // Its neighbours among the buffers of its size.
  Slot newer = kNoSlot;
  Slot older = kNoSlot;
  bool recorded = false;  // An allocation record names it, so a record will announce its free too.
  bool raw = false;
  bool exact = false;  // A record gave its size.
  TracedState state = TracedState::kLive;
};

inline BufferId buffer_id_of(const TracedBuffer& buffer) { return {{}, buffer.id}; }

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

  struct Neighbours {
    TracedBuffer* below = nullptr;
    TracedBuffer* at_or_above = nullptr;
    Slot* entry = nullptr;  // Of the index, if it has one for that very address.

    // One that lies in the `size` bytes from the address whose neighbours these are.
    TracedBuffer* overlapping(uint64_t address, Bytes size) const;
  };

  // No buffer may be at its address. `entry` is that of its live neighbours, and saves a second search.
  TracedBuffer& add(const TracedBuffer& buffer, Slot* entry = nullptr);
  void remove(TracedBuffer& buffer);
  // `position` is that of the free in the merger's queue.
  void guess_free(TracedBuffer& live, Ordinal position);
  void take_back_guess(TracedBuffer& guessed);
  Ordinal position_of_free(const TracedBuffer& guessed) const { return free_positions_.at(buffers_.slot_of(guessed)); }

  void mark_as_recorded(TracedBuffer& live);
  // Another buffer that had this id is no longer found under it.
  void set_id(TracedBuffer& live, int64_t id);

  // Each gives null if there is none.
  TracedBuffer* at(uint64_t address);
  TracedBuffer* live_with_id(int64_t id);
  TracedBuffer* find(Handle handle);
  // Of those in this state and with this requested size, the newest; unrecorded ones come first.
  TracedBuffer* newest_of_size(TracedState state, Bytes requested);
  TracedBuffer* oldest_unrecorded(Bytes requested);
  Neighbours neighbours_of(TracedState state, uint64_t address);

  // With those that are gone.
  const GrowingArray<TracedBuffer>& all() const { return buffers_.all(); }
  bool has_guessed() const { return !free_positions_.empty(); }
  bool has_several_of_size(TracedState state, Bytes requested);
  // The next older of its size, among the recorded or the unrecorded. That is itself if it is the only one.
  TracedBuffer& older_than(const TracedBuffer& buffer) { return buffers_[buffer.older]; }

  Handle handle_of(const TracedBuffer& buffer) const { return {buffers_.slot_of(buffer), buffer.serial}; }
  // What the ledger knows it by. Real ids are positive, so these never meet one. A later buffer may get the same key.
  int64_t key_of(const TracedBuffer& buffer) const { return -1 - int64_t{buffers_.slot_of(buffer)}; }

 private:
  // Two rings, each from its newest buffer to older ones and around again.
  struct SameSize {
    Slot unrecorded = kNoSlot;
    Slot recorded = kNoSlot;

    Slot& ring_of(const TracedBuffer& buffer) { return buffer.recorded ? recorded : unrecorded; }
  };

  using ByAddress = absl::btree_map<uint64_t, Slot>;

  // The buffers that are in one state. No two have the same address.
  struct Index {
    size_t size = 0;
    // An entry outlasts its buffer until it is in the way, since the next buffer often comes to the same address.
    // That saves 3% of the instructions that a stream takes.
    ByAddress by_address;
    IntegerMap<Bytes, SameSize> by_size;
  };

  Index& index_of(TracedState state) { return state == TracedState::kLive ? live_ : guessed_; }
  // Both set its state.
  void enter(TracedState state, TracedBuffer& buffer, Slot* entry = nullptr);
  void leave(TracedBuffer& buffer);
  Slot& add_address(TracedState state, uint64_t address);
  static ByAddress::iterator drop_entry(ByAddress& by_address, ByAddress::iterator entry);
  TracedBuffer* search_at(uint64_t address);
  bool is_stale(TracedState state, const ByAddress::value_type& entry) const;
  void link(TracedBuffer& buffer, Slot& newest);
  void unlink(const TracedBuffer& buffer, Slot& newest);
  Slot next_older_than(const TracedBuffer& buffer, Slot newest) const;
  Slot& hint_for(uint64_t address) { return hints_[IntegerHash()(address) & (hints_.size() - 1)]; }
  void list_by_id(const TracedBuffer& buffer);

  Slots<TracedBuffer> buffers_;
  Index live_;
  Index guessed_;
  SlotsById<TracedBuffer> live_by_id_;
  IntegerMap<Slot, Ordinal> free_positions_;
  // Most records give an address. This has the buffer that was last seen there, or at one with the same hash.
  // That saves another 3%.
  std::vector<Slot> hints_{kNoSlot};
};

// Which buffer a traced free is likely to mean. The free gives only a size, but a kernel lets go of nothing other than
// its scratch memory and its inputs, and the executor's line says which kernels those come from.
class KernelBuffers {
 public:
  void begin(TracedPool& pool, uint32_t thread, KernelId kernel, std::span<const KernelId> inputs);
  void end(uint32_t thread) { running_.erase(thread); }
  void note_made(uint32_t thread, TracedPool::Handle buffer);
  // Null if no buffer of that size is live.
  TracedBuffer* likeliest_freed(TracedPool& pool, uint32_t thread, Bytes requested) const;

 private:
  using Handles = std::vector<TracedPool::Handle>;

  // Of a kernel's latest run.
  struct Kernel {
    Handles made;
    Handles taken;  // In the order of its inputs.
  };

  struct Candidates {
    int count = 0;
    TracedBuffer* last = nullptr;
  };

  static void add_outputs(TracedPool& pool, const Kernel& source, Handles& taken);
  static Candidates candidates_among(TracedPool& pool, const Handles& handles, Bytes requested);

  std::vector<Kernel> kernels_;
  Handles gathered_;                        // Only for begin(), which so allocates nothing in a steady run.
  IntegerMap<uint32_t, KernelId> running_;  // By thread. Empty unless the executor logs its kernels.
};

}  // namespace mlog
