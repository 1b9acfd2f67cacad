#include "leaks/suspects.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "tf/kernels.h"

namespace mlog {
namespace {

// A kernel is rare if its level has at most these points: at the start, then up, then down.
constexpr size_t kMostPointsOfRareKernel = 3;

// Sites on one line whose names differ only in their numbering, or that have none.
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

KeptBuffers::KeptBuffers(const Lifetimes& lifetimes)
    : all_(lifetimes.buffers), claimed_(all_.size()), by_site_(lifetimes.sites.size()) {
  for (const Buffer& buffer : all_) {
    if (is_free_to_claim(buffer)) by_site_[buffer.site].push_back(&buffer);
  }
}

std::span<const Buffer> KeptBuffers::born_in(TimeWindow window) const {
  return {std::ranges::lower_bound(all_, window.first, {}, &Buffer::born),
          std::ranges::upper_bound(all_, window.last, {}, &Buffer::born)};
}

bool KeptBuffers::is_free_to_claim(const Buffer& buffer) const {
  return buffer.origin != Origin::kUnsized && !buffer.superseded && !claimed_[place_of(&buffer)];
}

void KeptBuffers::claim(const Buffers& buffers) {
  for (const Buffer* buffer : buffers) claimed_[place_of(buffer)] = true;
}

void KeptBuffers::give_back(const Buffers& buffers) {
  for (const Buffer* buffer : buffers) claimed_[place_of(buffer)] = false;
}

Buffers KeptBuffers::unclaimed(Buffers buffers) const {
  std::erase_if(buffers, [&](const Buffer* buffer) { return claimed_[place_of(buffer)]; });
  return buffers;
}

Buffers Candidates::gather(std::span<const SiteIndex> sites,
                           const std::function<bool(const Buffer&)>& is_wanted) const {
  Buffers found;
  for (const SiteIndex site : sites) {
    for (const Buffer* buffer : kept_.at(site)) {
      if (is_wanted(*buffer) && clock_.covers(*buffer)) found.push_back(buffer);
    }
  }
  if (sites.size() > 1) std::sort(found.begin(), found.end());  // The lifetimes hold them in order of birth.
  return found;
}

bool Candidates::is_candidate(const Buffer& buffer) const {
  if (buffer.freed == kNever) return true;
  const std::optional<SpanIndex> last_step = clock_.last_step();
  if (!last_step) return false;
  const Time end = steps_.spans[*last_step].last;
  return buffer.owner < *last_step && buffer.born <= end && buffer.freed > end;
}

bool Candidates::is_held_to_the_end(const Buffer& buffer) const {
  return buffer.freed == kNever || outlasts_last_stretch(buffer, steps_.stretch_starts);
}

Buffers Candidates::after_last_step(std::span<const SiteIndex> sites) const {
  const Time end = steps_.spans[steps_.list.back().span].last;
  return gather(sites, [&](const Buffer& buffer) { return buffer.born > end && is_held_to_the_end(buffer); });
}

Buffers Candidates::of(std::span<const SiteIndex> sites) const {
  return gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer); });
}

Buffers Candidates::pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const {
  const Time start = clock_.start_of(step);
  const auto was_at_top = [&](const Buffer& buffer) {
    return buffer.freed >= start && buffer.live_at(sites_[buffer.site].peak_time);
  };
  if (step < clock_.size() - 1) return gather(sites, was_at_top);
  if (!clock_.counts_steps()) return gather(sites, [&](const Buffer& buffer) { return is_held_to_the_end(buffer); });
  if (Buffers candidates = of(sites); total_bytes(candidates) * 2 >= level) return candidates;
  return gather(
      sites, [&](const Buffer& buffer) { return was_at_top(buffer) || buffer.live_at(start) || is_candidate(buffer); });
}

void add_suspect(LargestFirst& suspects, Suspect suspect) {
  const Bytes bytes = total_bytes(suspect.pile);
  suspects.emplace(bytes, std::move(suspect));
}

LargestFirst SuspectFinder::by_name(const Sites& sites, const Names& names) const {
  std::map<Family, Sites> families;
  for (const SiteIndex site : sites) families[family_of_site(sites_[site].key, names)].push_back(site);
  LargestFirst suspects;
  for (const auto& [family, members] : families) {
    // The members that do not surely grow by themselves may do so together.
    Sites others;
    for (const SiteIndex site : members) {
      std::optional<Suspect> single = of_sites(GroupedBy::kKernel, {site}, stuck_at({site}));
      if (!single || !single->growth.is_sure) others.push_back(site);
      if (single) add_suspect(suspects, std::move(*single));
    }
    if (others.size() < 2) continue;
    std::optional<Suspect> together = of_sites(GroupedBy::kName, others, stuck_at(others));
    if (together) add_suspect(suspects, std::move(*together));
  }
  return suspects;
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

// A kernel that holds something once has no history to be judged by. Together they have, without the others' noise.
std::optional<Suspect> SuspectFinder::of_rare_kernels(Sites sites) const {
  std::erase_if(sites, [&](SiteIndex site) {
    return clock_.levels_of(sites_[site].histories).requested.points().size() > kMostPointsOfRareKernel;
  });
  return of_allocator(sites);
}

std::optional<Suspect> SuspectFinder::of_allocator(const Sites& sites) const {
  std::optional<Suspect> suspect = of_sites(GroupedBy::kAllocator, sites, {});
  if (suspect && !suspect->growth.is_sure) return std::nullopt;
  return suspect;
}

Buffers SuspectFinder::lasting_additions(const Sites& sites) const {
  Buffers all;
  for (const SiteIndex site : sites) {
    const Levels levels = clock_.levels_of(sites_[site].histories);
    const int64_t last_step = clock_.size() - 1;
    const Buffers pile = candidates_.pile_at({&site, 1}, last_step, levels.held.at(last_step));
    for (const Buffer* buffer : added_while_filling(pile, levels, clock_)) all.push_back(buffer);
  }
  return all;
}

Buffers SuspectFinder::take_out_state(Suspect& suspect) const {
  const Growth& growth = suspect.growth;
  if (suspect.grouped_by != GroupedBy::kKernel || !growth.is_sure || !growth.gains_buffers) return {};
  if (!clock_.counts_steps()) return {};
  const int64_t first_young = stuck_before(suspect.sites);
  Buffers state = state_among(suspect.pile, first_young, clock_);
  std::erase_if(suspect.pile, [&](const Buffer* buffer) { return std::ranges::binary_search(state, buffer); });
  if (state.empty() || growth.measure != Measure::kStuckBytes) return state;
  // A copy of the state that was kept once, as of the best weights, was a part of the climb.
  std::optional<Growth> of_rest = growth_of_stuck(stuck_among(suspect.pile, first_young, clock_), clock_);
  if (of_rest && of_rest->is_sure) suspect.growth = std::move(*of_rest);
  return state;
}

std::optional<Suspect> SuspectFinder::of_sites(GroupedBy grouped_by, const Sites& sites,
                                               const StuckBuffers& stuck) const {
  LevelChanges changes;
  for (const SiteIndex site : sites) clock_.add_changes(sites_[site].histories, changes);
  const Levels levels = changes.sum();
  std::optional<Growth> growth = find_growth(levels, stuck, clock_);
  if (!growth) return std::nullopt;
  const int64_t top_step = growth->steps - 1;
  Buffers pile = candidates_.pile_at(sites, top_step, levels.held.at(top_step));
  if (pile.empty() || is_filled_cache(*growth, pile, levels, clock_)) return std::nullopt;
  // As the last step ends, one ever larger buffer may still be live beside its successor.
  const bool replaces_one_buffer = levels.buffers.highest(kWarmUpSteps, growth->steps) == 1;
  if (replaces_one_buffer) pile = {pile.back()};
  return allow_for_set_up({grouped_by, std::move(*growth), std::move(pile), levels.held, sites});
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
  if (!suspect.growth.is_sure && !clock_.counts_steps() && is_last_of_cycles(suspect.pile)) return std::nullopt;
  return suspect;
}

// The last stretch ends anywhere in a call, whose buffers then look like a pile that is freed at exit. But they set no
// new high.
bool SuspectFinder::is_last_of_cycles(const Buffers& pile) const {
  Bytes after_peak = 0;
  for (const Buffer* buffer : pile) {
    if (buffer->freed != kNever && buffer->born > sites_[buffer->site].peak_time) after_peak += buffer->bytes;
  }
  return 2 * after_peak >= total_bytes(pile);
}

// What one member of a family frees late, the others may yet.
int64_t SuspectFinder::stuck_before(const Sites& sites) const {
  int64_t step = clock_.size();
  for (const SiteIndex site : sites) step = std::min(step, clock_.stuck_before(sites_[site].histories));
  return step;
}

StuckBuffers SuspectFinder::stuck_at(const Sites& sites) const {
  return stuck_among(lasting_additions(sites), stuck_before(sites), clock_);
}

}  // namespace mlog
