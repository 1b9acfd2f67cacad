#pragma once

#include <optional>
#include <span>
#include <vector>

#include "model/account.h"
#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

// The buffers of one kernel, made at one place, among some set of buffers.
struct KernelShare {
  KernelId kernel;
  Bytes bytes = 0;
  int64_t buffers = 0;
  const Buffer* largest = nullptr;
};

struct Peak {
  AllocatorId allocator;
  std::optional<Bytes> bytes;  // Absent where the allocator has no ids.
  std::optional<StepIndex> step;
  const Buffer* set_by = nullptr;      // Null if the window began at its peak.
  std::vector<const Buffer*> buffers;  // Largest first. They add up to `bytes`.
  Bytes carried_in = 0;                // Allocated before the step of the peak.
  Bytes inferred = 0;

  Bytes own_bytes() const { return bytes.value_or(0) - carried_in; }
};

// The step in which the allocator reached its peak; nothing before the first step.
std::optional<StepIndex> peak_step(const Account& account, const Steps& steps);

// What was live when the allocator peaked, within the peak window of the replay. Largest first.
std::vector<const Buffer*> buffers_at_peak(AllocatorId allocator, const Account& account,
                                           std::span<const Buffer> buffers);
Peak analyze_peak(AllocatorId allocator, const Account& account, const Steps& steps, std::span<const Buffer> buffers);

// Largest first.
std::vector<KernelShare> shares_by_kernel(const std::vector<const Buffer*>& buffers, const Names& names);

}  // namespace mlog
