// The small values that stand for names in a buffer or an event.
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

// The user's calls that led to a line. It has to fit into a buffer's spare bytes, so only a log's first 65,535 have
// one.
struct CallersId {
  uint16_t index = 0;
};

template <typename Item>
[[gnu::noinline]] void add_items_up_to(std::vector<Item>& items, size_t index) {
  items.resize(index + 1);
}

// The element for `id`, which is added if `items` is too short to have it.
template <typename Item, typename Kind>
inline Item& at_or_add(std::vector<Item>& items, NameId<Kind> id) {
  if (id.index >= items.size()) [[unlikely]] {
    add_items_up_to(items, id.index);
  }
  return items[id.index];
}

// A value of TensorFlow's DataType. Numbers newer than this program pass through; tf/dtype.h knows the others.
struct Dtype {
  int32_t number = 0;

  constexpr bool known() const { return number != 0; }
  bool operator==(const Dtype&) const = default;
};

// The part of a job that made a buffer.
enum class OpPhase : uint8_t {
  kUnknown,
  kInput,
  kForward,  // Any op that is in none of the others.
  kBackward,
  kUpdate,
  kInFunction,  // Some function was running, and the log does not show which of its ops.
};

}  // namespace mlog
