// When an allocator peaked, what set the peak, and which ways of making it smaller apply.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attribution/attribution.h"
#include "session/session.h"

namespace mlog {

struct Peak {
  AllocatorId allocator;
  std::optional<Bytes> bytes;  // Absent where the allocator has no ids.
  std::optional<StepIndex> step;
  const Buffer* set_by = nullptr;  // Null if the window began at its peak.
  Bytes carried_in = 0;            // Allocated before the step of the peak.
  Bytes inferred = 0;
  Bytes before_profile = 0;  // The part of that which was in use as a profile began.
  PhaseIndex phase = kNoPhase;

  Bytes own_bytes() const { return bytes.value_or(0) - carried_in; }
};

// The step in which the allocator reached its peak; nothing before the first step.
std::optional<StepIndex> peak_step(const Account& account, const Steps& steps);
// kNoPhase if the run has none.
PhaseIndex peak_phase(const Account& account, const Steps& steps);
Peak peak_of(const Session& session, AllocatorId allocator);

// The allocator's own count of its peak, where that is far enough from the buffers' sum to need explaining.
std::optional<ReportedPeak> differing_reported_peak(const Account& account);

// A role with less of the peak than this is not worth changing the job for.
constexpr double kShareWorthSaving = 0.25;
// A prefetch queue holds a few batches, and a shuffle buffer or a cache holds hundreds of elements.
constexpr int64_t kBuffersOfShuffling = 100;

enum class Remedy : uint8_t {
  kMixedPrecision,
  kMixedPrecisionElsewhere,
  kRecompute,
  kLeanerOptimizer,
  kSmallerShuffleBuffer,
  kStreamDataset,
  kDonate
};

struct Saving {
  Remedy remedy;
  Bytes bytes = 0;  // That it bears on.
  // To donate, and the line of the call.
  std::vector<std::string> arguments{};
  std::string source{};
};

// Of a JAX job: the arguments that go as soon as the call has returned their new values.
Saving find_donation(const Composition& composition, const Run& run);

// The one that bears on the most bytes first.
std::vector<Saving> find_savings(const Composition& composition, const Run& run, bool trains);

}  // namespace mlog
