#include "analyze/suspects.h"

#include <algorithm>
#include <map>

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

}  // namespace mlog
