// The buffers of one run: those that are live, and those freed ones that a report may still want. Keeping the freed
// ones for a while beats copying the live set at each new peak.
#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "model/buffer.h"
#include "replay/events/slots.h"

namespace mlog {

inline BufferId buffer_id_of(const Buffer& buffer) { return {buffer.allocator, buffer.id}; }

// A live buffer is found by allocator and key. A positive key is its id, and a negative one is the trace merger's.
class BufferStore {
 public:
  // Null if the key is not live. The buffer stays in place until another is inserted or kept.
  Buffer* find(AllocatorId allocator, int64_t key) {
    const Slot slot = key >= 0 ? by_id_.find(slots_, {allocator, key}) : traced_slot(allocator, key);
    return slot == kNoSlot ? nullptr : &slots_[slot];
  }
  // The key must not be live.
  void insert(int64_t key, const Buffer& buffer);
  // The buffer must be the one that find() gave for this key.
  void remove(int64_t key, Buffer& buffer);

  // The allocator on which the key is live, if there is just one.
  std::optional<AllocatorId> only_holder_of(int64_t key);
  // The key of an inferred buffer that lies in this range of addresses.
  std::optional<int64_t> inferred_overlapping(AllocatorId allocator, uint64_t address, Bytes bytes) const;

  size_t live_count() const { return live_count_; }
  // In order of birth. After a lost free two may have one address, and the later is the one that is there.
  std::vector<Buffer> live_on(AllocatorId allocator) const;
  // The live ones with an address, lowest first, and then in order of birth.
  std::vector<const Buffer*> by_address() const;

  // With the key of each, in no order.
  std::vector<std::pair<int64_t, const Buffer*>> all_live() const;
  std::vector<const Buffer*> all_freed() const;

  // It shares the slots of the live ones, and so takes no more room than it did.
  void keep_freed(const Buffer& buffer) { freed_.push_back(slots_.add(buffer)); }
  // Pruning only once the freed ones have doubled keeps the work in proportion to the buffers.
  bool needs_pruning() const { return freed_.size() > prune_above_ + kNotWorthPruning; }
  // Keeps those that are wanted, and those that were live as a span began that may yet be the last step.
  template <typename Predicate>
  void prune(std::span<const SpanIndex> possible_last_steps, Predicate is_wanted);

  // Live and freed alike, in order of birth.
  GrowingArray<Buffer> take_all() &&;

 private:
  static constexpr size_t kNotWorthPruning = 4096;

  struct Extent {
    int64_t key;
    Bytes bytes;
  };

  Slot traced_slot(AllocatorId allocator, int64_t key) const;
  void forget_extent(const Buffer& buffer);

  Slots<Buffer> slots_;
  size_t live_count_ = 0;
  SlotsById<Buffer> by_id_;
  // By allocator, and then by key. The merger's keys run from -1 down, with few gaps.
  std::vector<GrowingArray<Slot>> by_traced_key_;
  absl::btree_map<std::pair<AllocatorId, uint64_t>, Extent> inferred_;  // By address.
  GrowingArray<Slot> freed_;
  size_t prune_above_ = 0;
};

template <typename Predicate>
void BufferStore::prune(std::span<const SpanIndex> possible_last_steps, Predicate is_wanted) {
  size_t count = 0;
  for (const Slot slot : freed_) {
    const Buffer& buffer = slots_[slot];
    const auto next_step = std::ranges::upper_bound(possible_last_steps, buffer.owner);
    const bool reached_it = next_step != possible_last_steps.end() && *next_step <= buffer.freed_span;
    if (reached_it || is_wanted(buffer)) {
      freed_[count++] = slot;
    } else {
      slots_.vacate(slot);
    }
  }
  freed_.resize(count);
  prune_above_ = 2 * count + possible_last_steps.size();
}

}  // namespace mlog
