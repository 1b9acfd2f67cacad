#pragma once

#include <optional>
#include <span>
#include <vector>

#include "attribution/attribution.h"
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

// Which ways of making a peak smaller apply to it.

// A role with less of the peak than this is not worth changing the job for.
constexpr double kShareWorthSaving = 0.25;
// A prefetch queue holds a few batches, and a shuffle buffer or a cache holds hundreds of elements.
constexpr int64_t kBuffersOfShuffling = 100;

enum class Remedy : uint8_t { kMixedPrecision, kRecompute, kLeanerOptimizer, kSmallerShuffleBuffer, kStreamDataset };

struct Saving {
  Remedy remedy;
  Bytes bytes = 0;  // That it bears on.
};

// The one that bears on the most bytes first.
std::vector<Saving> find_savings(const Composition& composition, const Steps& steps, bool run_trains);

}  // namespace mlog
