#include "analyze/leak_sites.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyze/hand_over.h"
#include "analyze/leak_rows.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

using Sites = std::vector<SiteIndex>;

// Sites whose names differ only in their numbering, or that have none.
struct Family {
  SiteKind kind;
  SourceId source;
  LayerId layer;
  std::string name{};

  auto operator<=>(const Family&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

Family family_of_site(const SiteKey& key, const Names& names) {
  Family family{key.kind, key.source, key.layer};
  if (key.kind != SiteKind::kUnnamed) family.name = without_numbering(names[key.kernel]);
  return family;
}

bool is_sure(const std::optional<Growth>& growth) { return growth && growth->is_sure; }

// What the judging of each allocator shares.
struct Court {
  const Lifetimes& lifetimes;
  const RunClock& clock;
  const Candidates& candidates;
  const LeakRows& rows;
  std::vector<bool> has_row;  // By a buffer's place in the lifetimes.
  std::vector<LeakSite> found{};
};

// Seeks growth in ever wider groups: a kernel, a family of names, a size, the whole allocator. The narrowest group that
// shows it gets the buffers. What is sure comes before what is in doubt, and whatever is left is stable.
class AllocatorJudge {
 public:
  AllocatorJudge(Court& court, AllocatorId allocator, Sites sites)
      : court_(court),
        clock_(court.clock),
        sites_(std::move(sites)),
        sizes_(court.clock, court.lifetimes.sizes),
        allocator_(allocator) {}

  void judge(const Names& names) {
    if (clock_.can_judge()) seek_growth(names);
    for (const SiteIndex site : sites_) {
      Buffers rest = without_row(court_.candidates.of({&site, 1}));
      if (!rest.empty()) court_.found.push_back(court_.rows.of_rest(std::move(rest), handed_over_.contains(site)));
    }
  }

 private:
  void seek_growth(const Names& names) {
    const size_t rows_before = court_.found.size();
    whole_ = sizes_.of_allocator(allocator_);
    std::map<Family, Sites> families;
    for (const SiteIndex site : sites_) families[family_of_site(site_at(site).key, names)].push_back(site);
    for (const auto& [family, members] : families) suspect_family(members);
    settle(sure_);
    suspect_sizes();
    settle(sure_);
    suspect_all_stuck();
    settle(sure_);
    if (court_.found.size() == rows_before) suspect_whole();
    settle(sure_);
    // Wider doubts add nothing to a narrower one, or to a leak that the whole merely shows again.
    settle(doubtful_);
    if (court_.found.size() == rows_before) settle(doubtful_whole_);
  }

  // Members that grow by themselves get their own rows, unless the growth is spread over the others too.
  void suspect_family(const Sites& members) {
    std::vector<Suspect> singles;
    Sites others;
    StuckBuffers stuck_of_all;
    StuckBuffers stuck_of_others;
    for (const SiteIndex site : members) {
      const Levels levels = levels_of({site});
      const StuckBuffers stuck = court_.candidates.stuck_at(site, levels);
      stuck_.add(stuck);
      stuck_of_all.add(stuck);
      std::optional<Suspect> suspect = suspect_sites({site}, levels, stuck);
      if (!suspect || !suspect->growth.is_sure) {
        others.push_back(site);
        stuck_of_others.add(stuck);
      }
      if (suspect) singles.push_back(std::move(*suspect));
    }
    if (others.size() > 1 && is_sure(growth_of(levels_of(others), stuck_of_others))) {
      std::optional<Suspect> family = suspect_sites(members, levels_of(members), stuck_of_all);
      if (family) file(std::move(*family));
    }
    for (Suspect& single : singles) file(std::move(single));
  }

  std::optional<Growth> growth_of(const Levels& levels, const StuckBuffers& stuck) const {
    std::optional<Growth> of_stuck = growth_of_stuck(stuck, clock_, kFewestRises);
    if (is_sure(of_stuck)) return of_stuck;
    std::optional<Growth> of_levels = growth_of_levels(levels, clock_);
    if (is_sure(of_levels) || !of_stuck) return of_levels;
    return of_stuck;
  }

  std::optional<Suspect> suspect_sites(const Sites& sites, const Levels& levels, const StuckBuffers& stuck) const {
    std::optional<Growth> growth = growth_of(levels, stuck);
    if (!growth || (!growth->is_sure && !is_worth_a_doubt(*growth))) return std::nullopt;
    const int64_t top_step = growth->steps - 1;
    Buffers pile = court_.candidates.pile_at(sites, top_step, levels.held.at(top_step));
    // A size is all that unnamed buffers have in common, so a weight of that size stays apart.
    std::erase_if(pile, [&](const Buffer* buffer) {
      return buffer->origin == Origin::kUnnamed && is_older_than_climb(*buffer, growth->climb);
    });
    if (pile.empty() || (!growth->is_sure && !growth->is_stuck && is_full_cache(pile, levels, *growth))) {
      return std::nullopt;
    }
    const bool replaces_one_buffer = levels.buffers.highest(kWarmUpSteps, growth->steps) == 1;
    if (replaces_one_buffer) pile = {pile.back()};
    const GroupedBy grouped_by = sites.size() == 1 ? GroupedBy::kKernel : GroupedBy::kName;
    return Suspect{grouped_by, std::move(*growth), std::move(pile), levels.held};
  }

  bool is_older_than_climb(const Buffer& buffer, const Climb& climb) const {
    if (clock_.counts_steps()) return clock_.arrival_of(buffer) == 0;
    return clock_.arrival_of(buffer) < climb.first_rise;
  }

  // It has stopped gaining buffers, and new ones go on taking the place of old ones.
  bool is_full_cache(const Buffers& pile, const Levels& levels, const Growth& growth) const {
    if (growth.climb.goes_on && growth.climb.has_enough_rises() && levels.buffers.top_step(kWarmUpSteps, growth.steps) >= growth.climb.last_rise) return false;
    const int64_t full_at = levels.buffers.top_step(kWarmUpSteps, growth.steps);
    std::set<int64_t> arrivals;
    for (const Buffer* buffer : pile) arrivals.insert(clock_.arrival_of(*buffer));
    return std::distance(arrivals.upper_bound(full_at), arrivals.end()) >= kFewestRises;
  }

  bool is_large(const Growth& growth) const {
    const auto level = static_cast<double>(whole_.requested.at(clock_.size() - 1));
    return static_cast<double>(growth.climb.gain) >= kShareWorthADoubt * level;
  }

  bool is_worth_a_doubt(const Growth& growth) const { return growth.climb.rises >= kFewestRises || is_large(growth); }

  // Growth that no name explains is still growth.
  void suspect_sizes() {
    std::map<SizeBand, StuckBuffers> by_size;
    for (const Buffer* buffer : without_row(stuck_.buffers)) {
      by_size[size_band_of(buffer->requested)].add({{buffer}, stuck_.steps});
    }
    for (auto& [size, stuck] : by_size) suspect_stuck(GroupedBy::kSize, std::move(stuck));
  }

  void suspect_all_stuck() {
    StuckBuffers stuck{without_row(stuck_.buffers), stuck_.steps};
    std::erase_if(stuck.buffers, [&](const Buffer* buffer) { return handed_over_.contains(buffer->site); });
    suspect_stuck(GroupedBy::kAllocator, std::move(stuck));
  }

  // Unrelated kernels each keep a buffer now and then, so it takes many rises, or a large one for a doubt.
  void suspect_stuck(GroupedBy grouped_by, StuckBuffers stuck) {
    std::optional<Growth> growth = growth_of_stuck(stuck, clock_, kManyRises);
    if (!growth || (!growth->is_sure && !is_large(*growth))) return;
    std::erase_if(stuck.buffers,
                  [&](const Buffer* buffer) { return clock_.arrival_of(*buffer) < growth->climb.first_rise; });
    std::ranges::sort(stuck.buffers);
    Series held = growth->bytes;
    file({grouped_by, std::move(*growth), std::move(stuck.buffers), std::move(held)});
  }

  void suspect_whole() {
    std::optional<Growth> growth = growth_of_levels(whole_, clock_);
    if (!growth || !is_large(*growth)) return;
    const int64_t top_step = growth->steps - 1;
    Buffers pile = court_.candidates.pile_at(sites_, top_step, whole_.held.at(top_step));
    std::erase_if(pile, [&](const Buffer* buffer) { return clock_.arrival_of(*buffer) < growth->climb.first_rise; });
    if (pile.empty() || (!growth->is_sure && is_full_cache(pile, whole_, *growth))) return;
    std::vector<Suspect>& list = growth->is_sure ? sure_ : doubtful_whole_;
    list.push_back({GroupedBy::kAllocator, std::move(*growth), std::move(pile), whole_.held});
  }

  void file(Suspect suspect) {
    std::vector<Suspect>& list = suspect.growth.is_sure ? sure_ : doubtful_;
    list.push_back(std::move(suspect));
  }

  // The largest goes first, so that a leak's rise cannot back a small hand-over of the same size.
  void settle(std::vector<Suspect>& suspects) {
    std::vector<std::pair<Bytes, size_t>> order;
    for (size_t i = 0; i < suspects.size(); ++i) order.emplace_back(-total_bytes(suspects[i].pile), i);
    std::ranges::sort(order);
    std::vector<Suspect> taken = std::exchange(suspects, {});
    for (const auto& [bytes, index] : order) settle_one(std::move(taken[index]));
  }

  void settle_one(Suspect suspect) {
    const Bytes all = total_bytes(suspect.pile);
    suspect.pile = without_row(std::move(suspect.pile));
    if (suspect.pile.empty() || total_bytes(suspect.pile) * 2 < all) return;
    Growth& growth = suspect.growth;
    const Backing backing = sizes_.backing_for(suspect.pile, growth.bytes, growth.climb, growth.steps);
    const bool is_one_steady_kernel = suspect.grouped_by == GroupedBy::kKernel && growth.climb.rises >= kManyRises;
    const bool needs_full_backing = !is_one_steady_kernel && !growth.climb.period;
    if (backing == Backing::kNone || (backing == Backing::kPartly && needs_full_backing && !is_large(growth))) {
      for (const Buffer* buffer : suspect.pile) handed_over_.insert(buffer->site);
      return;
    }
    if (backing == Backing::kPartly && needs_full_backing && growth.is_sure) {
      growth.is_sure = false;
      return file(std::move(suspect));
    }
    sizes_.spend_on(suspect.pile);
    for (const Buffer* buffer : suspect.pile) court_.has_row[place_of(buffer)] = true;
    court_.found.push_back(court_.rows.of_suspect(suspect));
  }

  Buffers without_row(Buffers buffers) const {
    std::erase_if(buffers, [&](const Buffer* buffer) { return court_.has_row[place_of(buffer)]; });
    return buffers;
  }

  Levels levels_of(const Sites& sites) const {
    std::vector<const Histories*> histories;
    histories.reserve(sites.size());
    for (const SiteIndex site : sites) histories.push_back(&site_at(site).histories);
    return clock_.levels_of(histories);
  }

  size_t place_of(const Buffer* buffer) const { return static_cast<size_t>(buffer - court_.lifetimes.buffers.data()); }
  const Site& site_at(SiteIndex site) const { return court_.lifetimes.sites[site]; }

  Court& court_;
  const RunClock& clock_;
  Sites sites_;
  SizeTotals sizes_;
  AllocatorId allocator_;
  Levels whole_;
  StuckBuffers stuck_;
  std::vector<Suspect> sure_;
  std::vector<Suspect> doubtful_;
  std::vector<Suspect> doubtful_whole_;
  std::set<SiteIndex> handed_over_;
};

}  // namespace

std::vector<LeakSite> find_leak_sites(const Names& names, const Steps& steps, const Lifetimes& lifetimes) {
  const RunClock clock(steps);
  const Candidates candidates(steps, lifetimes, clock);
  const LeakRows rows(steps, lifetimes, clock);
  Court court{lifetimes, clock, candidates, rows, std::vector<bool>(lifetimes.buffers.size())};
  std::map<AllocatorId, Sites> by_allocator;
  for (SiteIndex site = 0; site < lifetimes.sites.size(); ++site) {
    by_allocator[lifetimes.sites[site].key.allocator].push_back(site);
  }
  for (auto& [allocator, sites] : by_allocator) AllocatorJudge(court, allocator, std::move(sites)).judge(names);
  return std::move(court.found);
}

}  // namespace mlog
