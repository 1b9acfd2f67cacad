#pragma once

#include <cstdint>
#include <vector>

#include "base/sizes.h"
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
  // TensorFlow's own records give neither.
  SourceId source{};
  LayerId layer{};

  bool operator==(const SiteKey&) const = default;
};

using SiteIndex = uint32_t;

// A site's live buffers as a span began. The figures hold until the next point.
struct LevelPoint {
  SpanIndex span;
  uint32_t tick;  // Counts the spans that could be steps.
  Bytes requested;
  Bytes held;  // With padding.
  int64_t buffers;
};

struct Site {
  SiteKey key;
  Time peak_time = 0;  // When it held the most.
  std::vector<LevelPoint> history{};
};

}  // namespace mlog
