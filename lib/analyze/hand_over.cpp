#include "analyze/hand_over.h"

#include <algorithm>
#include <set>

namespace mlog {
namespace {

// Of the lowest and the highest level, how many rose by over half as much in `all` as in `own`, from the steps before
// `middle` to those after. An input pipeline's buffers of the same size may move either.
int count_agreements(const Series& all, const Series& own, int64_t first, int64_t middle, int64_t end) {
  const auto rise_in_lows = [&](const Series& each) { return each.lowest(middle, end) - each.lowest(first, middle); };
  const auto rise_in_highs = [&](const Series& each) {
    return each.highest(middle, end) - each.highest(first, middle);
  };
  int agreements = 0;
  if (rise_in_lows(all) > rise_in_lows(own) / 2) ++agreements;
  if (rise_in_highs(all) > rise_in_highs(own) / 2) ++agreements;
  return agreements;
}

// A long look back sees through a cycle, and a short one past a cache that filled early. So both are taken.
Backing compare_late_rises(const Series& all, const Growth& growth) {
  const Climb& climb = growth.climb;
  const int64_t end = growth.steps;
  const int64_t middle = std::max(kWarmUpSteps + 1, climb.last_rise - (climb.last_rise - climb.first_rise) / 4);
  const int64_t lately = std::max({kWarmUpSteps, 2 * middle - end, std::min(middle - 1, end / 2)});
  const int short_look = count_agreements(all, growth.bytes, lately, middle, end);
  const int long_look = count_agreements(all, growth.bytes, kWarmUpSteps, middle, end);
  if (short_look == 2 || short_look + long_look == 3) return Backing::kFull;
  if (long_look > 0 && short_look + long_look == 2) return Backing::kUnclear;
  return Backing::kNone;
}

}  // namespace

Levels SizeTotals::of_all_sizes() const {
  LevelChanges changes;
  for (auto size = sizes_.lower_bound({allocator_, 0}); size != sizes_.end() && size->first.first == allocator_;
       ++size) {
    clock_.add_changes(size->second, changes);
  }
  return changes.sum();
}

std::vector<StuckBuffers> SizeTotals::stuck_by_size(const Buffers& buffers) const {
  std::map<SizeBand, Buffers> by_size;
  for (const Buffer* buffer : buffers) by_size[size_band_of(buffer->requested)].push_back(buffer);
  std::vector<StuckBuffers> groups;
  groups.reserve(by_size.size());
  for (auto& [size, of_one_size] : by_size) {
    std::ranges::sort(of_one_size);
    groups.push_back(stuck_among(std::move(of_one_size), clock_.stuck_before(histories_of(size)), clock_));
  }
  return groups;
}

Backing SizeTotals::backing_for(const Buffers& pile, const Growth& growth) const {
  if (!growth.gains_buffers) return Backing::kFull;
  std::set<SizeBand> sizes;
  for (const Buffer* buffer : pile) sizes.insert(size_band_of(buffer->requested));
  LevelChanges unexplained;
  int64_t stuck_before = growth.steps;
  for (const SizeBand size : sizes) {
    clock_.add_changes(histories_of(size), unexplained);
    stuck_before = std::min(stuck_before, clock_.stuck_before(histories_of(size)));
    if (!spent_.contains(size)) continue;
    for (const auto& [step, bytes] : spent_.at(size)) unexplained.add(step, {.requested = bytes}, {});
  }
  // Where no buffer of these sizes was ever given up in old age, there was nothing to hand over.
  const Climb& climb = growth.climb;
  if (stuck_before > std::max(growth.steps, climb.first_rise + climb.last_rise) / 2) return Backing::kFull;
  return compare_late_rises(unexplained.sum().requested, growth);
}

void SizeTotals::spend_on(const Buffers& pile) {
  for (const Buffer* buffer : pile) {
    spent_[size_band_of(buffer->requested)][clock_.arrival_of(*buffer)] += buffer->requested;
  }
}

}  // namespace mlog
