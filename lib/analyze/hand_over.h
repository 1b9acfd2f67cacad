#pragma once

#include <map>

#include "analyze/growth.h"

namespace mlog {

// What the allocator's totals say of a pile that has risen.
enum class TotalsSay : uint8_t {
  kHandOver,  // It only replaces other buffers.
  kUnclear,
  kGrowth,
};

// Holds the parts to the whole: a pile is growth only if the allocator has more for it, and no rise counts twice.
class AllocatorTotals {
 public:
  AllocatorTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator);

  const Levels& whole() const { return whole_; }
  std::vector<StuckBuffers> stuck_by_size(const Buffers& buffers) const;

  TotalsSay compare_with(const Buffers& pile, const Growth& growth) const;
  // The pile is growth, and so explains that much of the rise in its sizes.
  void count_as_explained(const Buffers& pile);

 private:
  const Histories& histories_of(SizeBand size) const { return sizes_.at({allocator_, size}); }
  bool whole_stands_still(const Growth& growth) const;

  const RunClock& clock_;
  const SizeHistories& sizes_;
  AllocatorId allocator_;
  Levels whole_;
  std::map<SizeBand, std::map<int64_t, Bytes>> explained_;  // By the step in which it arrived.
};

}  // namespace mlog
