#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace mlog {

// The number of an interned name. Each kind is a type of its own, so that one cannot be passed for another.
template <typename Kind>
struct NameId {
  uint32_t index = 0;

  // The log gave no such name.
  constexpr bool empty() const { return index == 0; }
  auto operator<=>(const NameId&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

using KernelId = NameId<struct KernelName>;
using AllocatorId = NameId<struct AllocatorName>;
using ShapeId = NameId<struct ShapeName>;
using InputsId = NameId<struct InputsName>;  // The kernels that a kernel reads from.
using PlaceId = NameId<struct PlaceName>;    // A line of the user's code, and a layer.
using BlockId = NameId<struct BlockName>;    // A block of XLA's temporaries.

template <typename Item>
[[gnu::noinline]] void add_items_up_to(std::vector<Item>& items, size_t index) {
  items.resize(index + 1);
}

// The element for `id`, which is added if `items` is too short to have it.
template <typename Item, typename Kind>
[[gnu::always_inline]] inline Item& at_or_add(std::vector<Item>& items, NameId<Kind> id) {
  if (id.index >= items.size()) [[unlikely]] {
    add_items_up_to(items, id.index);
  }
  return items[id.index];
}

}  // namespace mlog
