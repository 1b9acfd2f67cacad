#include "analyze/hand_over.h"

#include <algorithm>
#include <set>

namespace mlog {

// The climb's later half is compared with as long a time before it, so that a cycle has the same range in both.
Backing SizeTotals::backing_for(std::span<const Buffer* const> pile, const Series& own, const Climb& climb,
                                int64_t steps) const {
  const int64_t middle = std::max(kWarmUpSteps + 1, (climb.first_rise + climb.last_rise + 1) / 2);
  const int64_t first = std::max(kWarmUpSteps, std::min(climb.first_rise - 1, 2 * middle - steps));
  const auto rise_in_lows = [&](const Series& each) { return each.lowest(middle, steps) - each.lowest(first, middle); };
  const auto rise_in_highs = [&](const Series& each) {
    return each.highest(middle, steps) - each.highest(first, middle);
  };
  const Series all = unexplained(pile);
  const bool lows_agree = rise_in_lows(all) * 2 > rise_in_lows(own);
  const bool highs_agree = rise_in_highs(all) * 2 > rise_in_highs(own);
  if (lows_agree && highs_agree) return Backing::kFully;
  if (lows_agree || highs_agree) return Backing::kPartly;
  return Backing::kNone;
}

void SizeTotals::spend_on(std::span<const Buffer* const> pile) {
  for (const Buffer* buffer : pile) {
    spent_[{buffer->allocator, size_band_of(buffer->requested)}][clock_.arrival_of(*buffer)] += buffer->requested;
  }
}

Levels SizeTotals::of_allocator(AllocatorId allocator) const {
  std::vector<const Histories*> histories;
  for (auto size = sizes_.lower_bound({allocator, 0}); size != sizes_.end() && size->first.first == allocator; ++size) {
    histories.push_back(&size->second);
  }
  return clock_.levels_of(histories);
}

Series SizeTotals::unexplained(std::span<const Buffer* const> pile) const {
  std::set<Size> sizes;
  for (const Buffer* buffer : pile) sizes.emplace(buffer->allocator, size_band_of(buffer->requested));
  std::vector<const Histories*> histories;
  std::vector<Series::Point> changes;
  for (const Size& size : sizes) {
    histories.push_back(&sizes_.at(size));
    const auto spent = spent_.find(size);
    if (spent == spent_.end()) continue;
    for (const auto& [step, bytes] : spent->second) changes.push_back({step, -bytes});
  }
  const Series all = clock_.levels_of(histories).requested;
  Bytes before = 0;
  for (const Series::Point& point : all.points()) {
    changes.push_back({point.step, point.value - before});
    before = point.value;
  }
  return Series::of_changes(std::move(changes));
}

}  // namespace mlog
