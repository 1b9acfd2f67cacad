#pragma once

#include <map>
#include <span>

#include "analyze/run_clock.h"
#include "analyze/trend.h"

namespace mlog {

// How far the allocator's buffers of a pile's sizes rose with it.
enum class Backing : uint8_t {
  kNone,    // A hand-over: the pile only replaces other buffers.
  kPartly,  // Their lowest levels rose and their highest did not, or the reverse. Noise can do that.
  kFully,
};

// Holds the parts to the whole: a pile is growth only if there is more of its sizes, and no rise backs two piles.
class SizeTotals {
 public:
  SizeTotals(const RunClock& clock, const SizeHistories& sizes) : clock_(clock), sizes_(sizes) {}

  // `own` is the pile's requested bytes, which made this climb within `steps`.
  Backing backing_for(std::span<const Buffer* const> pile, const Series& own, const Climb& climb, int64_t steps) const;
  // The pile is growth, and so explains that much of the rise in its sizes.
  void spend_on(std::span<const Buffer* const> pile);

  Levels of_allocator(AllocatorId allocator) const;

 private:
  using Size = SizeHistories::key_type;

  Series unexplained(std::span<const Buffer* const> pile) const;

  const RunClock& clock_;
  const SizeHistories& sizes_;
  std::map<Size, std::map<int64_t, Bytes>> spent_;  // By the step in which it arrived.
};

}  // namespace mlog
