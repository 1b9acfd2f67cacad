#include "analyze/hand_over.h"

#include <algorithm>
#include <set>

namespace mlog {
namespace {

// Two stretches of steps, one after the other.
struct BeforeAndAfter {
  int64_t first;
  int64_t split;
  int64_t end;

  Bytes rise_in_lows(const Series& each) const { return each.lowest(split, end) - each.lowest(first, split); }
  Bytes rise_in_highs(const Series& each) const { return each.highest(split, end) - each.highest(first, split); }

  // Of the lows and the highs, how many rose by over half as much in `all` as in `own`. An input pipeline's buffers
  // of the same size may move either.
  int count_agreeing(const Series& all, const Series& own) const {
    int agreeing = 0;
    if (rise_in_lows(all) > rise_in_lows(own) / 2) ++agreeing;
    if (rise_in_highs(all) > rise_in_highs(own) / 2) ++agreeing;
    return agreeing;
  }
};

// The climb's last quarter is compared with all that came before, which sees through a cycle; and with the time just
// before, which sees past a cache that filled early.
TotalsSay compare_last_quarter(const Series& all, const Growth& growth) {
  const Climb& climb = growth.climb;
  const int64_t end = growth.steps;
  const int64_t split = std::max(kWarmUpSteps + 1, climb.last_rise - (climb.last_rise - climb.start) / 4);
  const int64_t as_long_before = split - (end - split);
  const int64_t just_before = std::max({kWarmUpSteps, as_long_before, std::min(split - 1, middle_of(end))});
  const int recently = BeforeAndAfter{just_before, split, end}.count_agreeing(all, growth.bytes);
  const int overall = BeforeAndAfter{kWarmUpSteps, split, end}.count_agreeing(all, growth.bytes);
  if (recently == 2 || recently + overall == 3) return TotalsSay::kGrowth;
  if (recently + overall == 2) return TotalsSay::kUnclear;
  return TotalsSay::kHandOver;
}

}  // namespace

AllocatorTotals::AllocatorTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator)
    : clock_(clock), sizes_(sizes), allocator_(allocator) {
  LevelChanges changes;
  for (auto size = sizes.lower_bound({allocator, 0}); size != sizes.end() && size->first.first == allocator; ++size) {
    clock.add_changes(size->second, changes);
  }
  whole_ = changes.sum();
}

std::vector<StuckBuffers> AllocatorTotals::stuck_by_size(const Buffers& buffers) const {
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

TotalsSay AllocatorTotals::compare_with(const Buffers& pile, const Growth& growth) const {
  if (whole_stands_still(growth)) return TotalsSay::kHandOver;
  if (!growth.gains_buffers) return TotalsSay::kGrowth;
  std::set<SizeBand> sizes;
  for (const Buffer* buffer : pile) sizes.insert(size_band_of(buffer->requested));
  // Where no buffer of these sizes was ever freed in old age, there was nothing to hand over.
  const int64_t old_age = std::max(middle_of(growth.steps), growth.climb.midway());
  const auto frees_only_young = [&](SizeBand size) { return clock_.stuck_before(histories_of(size)) > old_age; };
  if (std::ranges::all_of(sizes, frees_only_young)) return TotalsSay::kGrowth;

  LevelChanges unexplained;
  for (const SizeBand size : sizes) {
    clock_.add_changes(histories_of(size), unexplained);
    if (!explained_.contains(size)) continue;
    for (const auto& [step, bytes] : explained_.at(size)) unexplained.add(step, {.requested = bytes}, {});
  }
  return compare_last_quarter(unexplained.sum().requested, growth);
}

// Then the pile took the place of something, whatever the sizes. A total that falls proves nothing of the kind: a
// shuffle buffer drains beside a leak.
bool AllocatorTotals::whole_stands_still(const Growth& growth) const {
  constexpr Bytes kRiseForEachByteOfPlay = 4;
  const int64_t first = std::max(kWarmUpSteps, growth.climb.start - 1);
  const int64_t last = growth.climb.last_rise;
  const Bytes play = (growth.bytes.at(last) - growth.bytes.at(first)) / kRiseForEachByteOfPlay;
  const Series& total = whole_.requested;
  const Bytes at_first = total.at(first);
  return std::ranges::all_of(total.points_in(first, last + 1),
                             [&](const Series::Point& point) { return std::abs(point.value - at_first) < play; });
}

void AllocatorTotals::count_as_explained(const Buffers& pile) {
  // No finer than a long history is, or thousands of leaks of one size would take quadratic time.
  constexpr int64_t kMostPlaces = 512;
  const int64_t coarseness = clock_.size() / kMostPlaces + 1;
  for (const Buffer* buffer : pile) {
    const int64_t step = clock_.arrival_of(*buffer) / coarseness * coarseness;
    explained_[size_band_of(buffer->requested)][step] += buffer->requested;
  }
}

}  // namespace mlog
