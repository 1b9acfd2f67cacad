#pragma once

#include <map>

#include "analyze/growth.h"

namespace mlog {

// Whether the allocator's buffers of a pile's sizes rose with it.
enum class Backing : uint8_t {
  kNone,  // A hand-over: the pile only replaces other buffers.
  kUnclear,
  kFull,
};

// Holds the parts to the whole: a pile is growth only if there is more of its sizes, and no rise backs two piles.
class SizeTotals {
 public:
  SizeTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator)
      : clock_(clock), sizes_(sizes), allocator_(allocator) {}

  Levels of_all_sizes() const;
  std::vector<StuckBuffers> stuck_by_size(const Buffers& buffers) const;

  Backing backing_for(const Buffers& pile, const Growth& growth) const;
  // The pile is growth, and so explains that much of the rise in its sizes.
  void spend_on(const Buffers& pile);

 private:
  const Histories& histories_of(SizeBand size) const { return sizes_.at({allocator_, size}); }

  const RunClock& clock_;
  const SizeHistories& sizes_;
  AllocatorId allocator_;
  std::map<SizeBand, std::map<int64_t, Bytes>> spent_;  // By the step in which it arrived.
};

}  // namespace mlog
