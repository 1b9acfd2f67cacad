#pragma once

#include <bit>
#include <cstdint>
#include <map>

#include "base/sizes.h"
#include "model/history.h"
#include "model/ids.h"
#include "model/span.h"

namespace mlog {

enum class SiteKind : uint8_t {
  kKernel,
  kUnnamed,  // No record names its buffers. They share only a size, and `kernel` is the label for that.
};

// Where buffers come from. Those with equal keys are judged together.
struct SiteKey {
  AllocatorId allocator{};
  SiteKind kind = SiteKind::kKernel;
  KernelId kernel{};
  PlaceId place{};  // Only the agent gives one.

  bool operator==(const SiteKey&) const = default;
};

using SiteIndex = uint32_t;

struct Site {
  SiteKey key;
  Time peak_time = 0;  // When it held the most.
  Histories histories{};
};

// Sizes that agree in their first eight bits, and so to within one percent. A log may have a million exact sizes.
using SizeBand = uint32_t;

constexpr SizeBand size_band_of(Bytes requested) {
  constexpr int kBitsKept = 8;
  const auto size = static_cast<uint64_t>(requested);
  const auto dropped = static_cast<uint32_t>(std::bit_width(size >> kBitsKept));
  return dropped << kBitsKept | static_cast<uint32_t>(size >> dropped);
}

// All of an allocator's buffers of one size, whatever made them.
using SizeHistories = std::map<std::pair<AllocatorId, SizeBand>, Histories>;

}  // namespace mlog
