#pragma once

#include <optional>
#include <vector>

#include "analyze/selection.h"

namespace mlog {

// The buffers of one kernel among some set of buffers.
struct KernelShare {
  KernelId kernel = KernelId::kNone;
  Bytes bytes = 0;
  int64_t buffers = 0;
  const Buffer* largest = nullptr;
};

struct Peak {
  AllocatorId allocator = AllocatorId::kNone;
  std::optional<Bytes> bytes;  // Absent where the allocator has no ids.
  std::optional<StepIndex> step;
  const Buffer* set_by = nullptr;      // Null if the window began at its peak.
  std::vector<const Buffer*> buffers;  // Largest first. They add up to `bytes`, and point into the run.
  Bytes carried_in = 0;                // Allocated before the step of the peak.
  Bytes inferred = 0;
};

// What was live when the allocator peaked, within the peak window of the run's replay.
Peak peak_of(const Run& run, AllocatorId allocator);

// Largest first.
std::vector<KernelShare> shares_by_kernel(const std::vector<const Buffer*>& buffers, const Names& names);

}  // namespace mlog
