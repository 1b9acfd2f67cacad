#pragma once

#include <algorithm>
#include <cstdint>

#include "base/containers.h"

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

}  // namespace mlog
