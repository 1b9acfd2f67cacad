// Which ways of making a peak smaller apply to it.
#pragma once

#include <vector>

#include "analyze/roles/composition.h"

namespace mlog {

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
