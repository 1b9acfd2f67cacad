#include "leaks/suspects.h"

#include <algorithm>
#include <map>
#include <set>

#include "tf/kernels.h"

namespace mlog {
namespace {

struct Family {
  SiteKind kind;
  std::string_view source;  // Not the layer, which is numbered anew with each model.
  std::string name{};

  auto operator<=>(const Family&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

Family family_of_site(const SiteKey& key, const Names& names) {
  Family family{key.kind, names[key.place].source};
  if (key.kind != SiteKind::kUnnamed) family.name = without_numbering(names[key.kernel]);
  return family;
}

}  // namespace

std::vector<Suspect> SuspectFinder::by_name(const Sites& sites, const Names& names) const {
  std::map<Family, Sites> families;
  for (const SiteIndex site : sites) families[family_of_site(sites_[site].key, names)].push_back(site);
  std::vector<Suspect> suspects;
  for (const auto& [family, members] : families) add_family(members, suspects);
  return suspects;
}

// Only what is sure: a line that runs a whole model is no narrower than the allocator, for a doubt.
std::vector<Suspect> SuspectFinder::by_line(const Sites& sites, const Names& names) const {
  std::map<std::string_view, Sites> lines;
  for (const SiteIndex site : sites) {
    const std::string& source = names[sites_[site].key.place].source;
    if (!source.empty()) lines[source].push_back(site);
  }
  std::vector<Suspect> suspects;
  for (const auto& [line, members] : lines) {
    if (members.size() < 2) continue;
    const Levels levels = levels_of(members);
    std::optional<Suspect> suspect = of_growth(GroupedBy::kLine, find_growth(levels, {}, clock_), members, levels);
    if (suspect && suspect->growth.is_sure) suspects.push_back(std::move(*suspect));
  }
  return suspects;
}

// A family is a suspect of its own if the growth is spread beyond the members that grow by themselves.
void SuspectFinder::add_family(const Sites& members, std::vector<Suspect>& suspects) const {
  Sites others;
  for (const SiteIndex site : members) {
    std::optional<Suspect> single = of_sites(GroupedBy::kKernel, {site});
    if (!single || !single->growth.is_sure) others.push_back(site);
    if (single) suspects.push_back(std::move(*single));
  }
  if (others.size() < 2) return;
  std::optional<Suspect> family = of_sites(GroupedBy::kName, others);
  // If it is sure, they all make one row.
  if (family && family->growth.is_sure && others.size() < members.size()) family = of_sites(GroupedBy::kName, members);
  if (family) suspects.push_back(std::move(*family));
}

std::optional<Suspect> SuspectFinder::of_sites(GroupedBy grouped_by, const Sites& sites) const {
  const Levels levels = levels_of(sites);
  return of_growth(grouped_by, find_growth(levels, stuck_at(sites), clock_), sites, levels);
}

std::optional<Suspect> SuspectFinder::of_allocator(const Sites& sites) const {
  const Levels levels = levels_of(sites);
  return of_growth(GroupedBy::kAllocator, find_growth(levels, {}, clock_), sites, levels);
}

// A kernel that holds something once has no history to be judged by. Together they have, without the others' noise.
std::optional<Suspect> SuspectFinder::of_rare_kernels(Sites sites) const {
  constexpr size_t kAtStartThenUpAndDown = 3;
  std::erase_if(sites, [&](SiteIndex site) {
    return clock_.levels_of(sites_[site].histories).requested.points().size() > kAtStartThenUpAndDown;
  });
  std::optional<Suspect> suspect = of_allocator(sites);
  if (suspect && !suspect->growth.is_sure) return std::nullopt;
  return suspect;
}

std::optional<Suspect> SuspectFinder::of_growth(GroupedBy grouped_by, std::optional<Growth> growth, const Sites& sites,
                                                const Levels& levels) const {
  if (!growth) return std::nullopt;
  const int64_t top_step = growth->steps - 1;
  Buffers pile = candidates_.pile_at(sites, top_step, levels.held.at(top_step));
  if (pile.empty() || is_filled_cache(*growth, pile, levels, clock_)) return std::nullopt;
  const bool replaces_one_buffer = levels.buffers.highest(kWarmUpSteps, growth->steps) == 1;
  if (replaces_one_buffer) pile = {pile.back()};
  return allow_for_set_up({grouped_by, std::move(*growth), std::move(pile), levels.held, sites});
}

std::optional<Suspect> SuspectFinder::of_one_size(const StuckBuffers& stuck) const {
  std::optional<Growth> growth = growth_of_stuck(stuck, clock_);
  if (!growth) return std::nullopt;
  // Unrelated kernels may each keep a constant of one size.
  if (!is_convincing(growth->climb.rises, growth->climb)) growth->is_sure = false;
  Series held = growth->bytes;
  Sites sites;
  for (const Buffer* buffer : stuck.buffers) sites.push_back(buffer->site);
  return allow_for_set_up({GroupedBy::kSize, std::move(*growth), stuck.buffers, std::move(held), std::move(sites)});
}

std::optional<Suspect> SuspectFinder::allow_for_set_up(Suspect suspect) const {
  const int64_t start = suspect.growth.climb.start;
  // Where buffers share no name, a weight that is older than the climb stays apart.
  const bool is_by_name = suspect.grouped_by == GroupedBy::kKernel || suspect.grouped_by == GroupedBy::kName;
  std::erase_if(suspect.pile, [&](const Buffer* buffer) {
    return (!is_by_name || buffer->origin == Origin::kUnnamed) && clock_.arrival_of(*buffer) < start;
  });
  if (suspect.pile.empty()) return std::nullopt;
  // Without steps, tracing a last function or gathering predictions piles up late too, but in named buffers.
  const bool is_late_and_named = start > middle_of(clock_.size()) && suspect.pile.back()->origin != Origin::kUnnamed;
  if (is_late_and_named && !clock_.counts_steps()) suspect.growth.is_sure = false;
  return suspect;
}

Buffers SuspectFinder::lasting_additions(const Sites& sites) const {
  Buffers all;
  for (const SiteIndex site : sites) {
    const Levels levels = clock_.levels_of(sites_[site].histories);
    const int64_t last_step = clock_.size() - 1;
    const Buffers pile = candidates_.pile_at({&site, 1}, last_step, levels.held.at(last_step));
    std::ranges::copy(added_while_filling(pile, levels, clock_), std::back_inserter(all));
  }
  return all;
}

// What one member of a family frees late, the others may yet. Unnamed buffers have too little in common for that.
StuckBuffers SuspectFinder::stuck_at(const Sites& sites) const {
  const bool judged_together = sites.size() == 1 || sites_[sites.front()].key.kind != SiteKind::kUnnamed;
  Buffers added = lasting_additions(sites);
  int64_t stuck_before = clock_.size();
  if (judged_together) {
    for (const SiteIndex site : sites)
      stuck_before = std::min(stuck_before, clock_.stuck_before(sites_[site].histories));
  } else {
    std::erase_if(added, [&](const Buffer* buffer) {
      return clock_.arrival_of(*buffer) >= clock_.stuck_before(sites_[buffer->site].histories);
    });
  }
  return stuck_among(std::move(added), stuck_before, clock_);
}

Levels SuspectFinder::levels_of(const Sites& sites) const {
  LevelChanges changes;
  for (const SiteIndex site : sites) clock_.add_changes(sites_[site].histories, changes);
  return changes.sum();
}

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
