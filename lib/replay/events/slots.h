// Where the replay keeps its buffers. A leak may leave millions of them live, so each is stored once, and whatever
// refers to it does so by a number of four bytes. Numbers, unlike pointers, also hold in a copy of the replay.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "base/containers.h"
#include "model/ids.h"

namespace mlog {

using Slot = uint32_t;
constexpr Slot kNoSlot = UINT32_MAX;

// Items that come and go, each under a small number. Slots are reused, so a steady run allocates nothing here.
// A reference to an item lasts until the next add().
template <typename Item>
class Slots {
 public:
  // `item` must not be in a slot.
  Slot add(const Item& item) {
    if (vacant_.empty()) {
      items_.push_back(item);
      return static_cast<Slot>(items_.size() - 1);
    }
    const Slot slot = vacant_[vacant_.size() - 1];
    vacant_.resize(vacant_.size() - 1);
    items_[slot] = item;
    return slot;
  }
  // The item stays as it is until its slot is reused.
  void vacate(Slot slot) { vacant_.push_back(slot); }

  Item& operator[](Slot slot) { return items_[slot]; }
  const Item& operator[](Slot slot) const { return items_[slot]; }
  Slot slot_of(const Item& item) const { return static_cast<Slot>(&item - items_.begin()); }
  // With those in vacant slots.
  const GrowingArray<Item>& all() const { return items_; }

  // Without them, and in no order.
  GrowingArray<Item> take_occupied() {
    std::ranges::sort(vacant_, std::greater());
    for (const Slot slot : std::exchange(vacant_, {})) {
      items_[slot] = items_[items_.size() - 1];
      items_.resize(items_.size() - 1);
    }
    return std::move(items_);
  }

 private:
  GrowingArray<Item> items_;
  GrowingArray<Slot> vacant_;
};

// Each allocator counts its ids by itself.
struct BufferId {
  AllocatorId allocator;
  int64_t id;

  bool operator==(const BufferId&) const = default;
};

// Finds items by their `buffer_id_of(item)`, which must not change while they are listed here.
//
// A chained hash table that stores no keys, and so takes five or six bytes an item. A map from ids to slots takes 16
// before any spare room.
template <typename Item>
class SlotsById {
 public:
  SlotsById() { chains_.push_back(kNoSlot); }

  // kNoSlot if there is none.
  Slot find(const Slots<Item>& items, BufferId id) const {
    // Most ids are new, and looking among old items would miss the processor's cache.
    if (id.id > highest_id_) return kNoSlot;
    Slot slot = chains_[chain_of(id)];
    while (slot != kNoSlot && buffer_id_of(items[slot]) != id) slot = next_[slot];
    return slot;
  }

  // No other item may be listed under its id.
  void add(const Slots<Item>& items, Slot slot) {
    if (++size_ > capacity()) double_chains(items);
    if (slot >= next_.size()) next_.resize(slot + 1);
    highest_id_ = std::max(highest_id_, items[slot].id);
    link(items, slot);
  }

  // Does nothing if the slot is not listed.
  void remove(const Slots<Item>& items, Slot slot) {
    Slot* place = &chains_[chain_of(buffer_id_of(items[slot]))];
    while (*place != slot && *place != kNoSlot) place = &next_[*place];
    if (*place == kNoSlot) return;
    *place = next_[slot];
    --size_;
  }

 private:
  // A small table has room to spare. A large one is mostly a leak, whose items are seldom looked for.
  size_t capacity() const {
    constexpr size_t kSmallTable = 32'768;
    return chains_.size() < kSmallTable ? chains_.size() / 2 : chains_.size() * 4;
  }

  // Ids count up, so neighbours get neighbouring chains. Only whole blocks of them are scattered.
  size_t chain_of(BufferId id) const {
    constexpr int kBitsOfBlock = 8;
    const auto number = static_cast<uint64_t>(id.id);
    const uint64_t block = (number >> kBitsOfBlock) + pair_key(id.allocator.index, 0);
    return (number + (block * kOddMultiplier >> 32)) & (chains_.size() - 1);
  }

  void link(const Slots<Item>& items, Slot slot) {
    next_[slot] = std::exchange(chains_[chain_of(buffer_id_of(items[slot]))], slot);
  }

  [[gnu::noinline]] void double_chains(const Slots<Item>& items) {
    const size_t old_size = chains_.size();
    chains_.resize(2 * old_size);
    for (size_t chain = 0; chain < old_size; ++chain) {
      chains_[old_size + chain] = kNoSlot;
      Slot slot = std::exchange(chains_[chain], kNoSlot);
      while (slot != kNoSlot) link(items, std::exchange(slot, next_[slot]));
    }
  }

  GrowingArray<Slot> chains_;  // The first slot of each. Their number is a power of two.
  GrowingArray<Slot> next_;    // By slot.
  size_t size_ = 0;
  int64_t highest_id_ = INT64_MIN;
};

}  // namespace mlog
