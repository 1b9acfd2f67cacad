#include "analyze/leak_sites.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tf/kernels.h"

namespace mlog {
namespace {

// Sites that are also judged together: those whose names differ only in their numbering, and all the unnamed ones.
struct Family {
  AllocatorId allocator;
  SiteKind kind;
  SourceId source;
  LayerId layer;
  std::string name{};

  auto operator<=>(const Family&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

Family family_of_site(const SiteKey& key, const Names& names) {
  Family family{key.allocator, key.kind, key.source, key.layer};
  if (key.kind != SiteKind::kUnnamed) family.name = without_numbering(names[key.kernel]);
  return family;
}

bool is_proven(const Buffer& buffer) { return buffer.origin != Origin::kInferred || buffer.free_logged; }

Bytes rate_by_count(const LeakSite& leak, double buffers_per_step) {
  std::vector<const Buffer*> by_size = leak.buffers;
  std::ranges::sort(by_size, {}, &Buffer::bytes);
  const Bytes median = by_size[by_size.size() / 2]->bytes;
  const double rate = buffers_per_step * static_cast<double>(median);
  return std::max<Bytes>(1, std::llround(std::min(rate, static_cast<double>(kMaxBytes))));
}

class LeakFinder {
 public:
  LeakFinder(const Steps& steps, const Lifetimes& lifetimes)
      : steps_(steps), sites_(lifetimes.sites), buffers_(lifetimes.sites.size()) {
    for (const Buffer& buffer : lifetimes.buffers) {
      if (buffer.origin != Origin::kUnsized && !buffer.superseded) buffers_[buffer.site].push_back(&buffer);
    }
  }

  std::vector<LeakSite> find(const Names& names) {
    std::map<Family, std::vector<SiteIndex>> families;
    for (SiteIndex site = 0; site < sites_.size(); ++site) {
      families[family_of_site(sites_[site].key, names)].push_back(site);
    }
    for (const auto& [family, members] : families) judge_family(members, family.kind);
    return std::move(found_);
  }

 private:
  // Members that grow by themselves get their own rows, unless the growth is spread over the others too.
  void judge_family(const std::vector<SiteIndex>& members, SiteKind kind) {
    std::vector<SiteIndex> growing;
    std::vector<SiteIndex> others;
    for (const SiteIndex site : members) {
      if (growth_of(levels_of({site}))) {
        growing.push_back(site);
      } else if (kind == SiteKind::kUnnamed && !moves_during_steps(site)) {
        add_level(site);  // A size is all that these have in common, so the weights among them stay apart.
      } else {
        others.push_back(site);
      }
    }
    if (others.size() > 1 && growth_of(levels_of(others))) {
      std::vector<SiteIndex> all;
      std::ranges::merge(growing, others, std::back_inserter(all));
      if (add_if_growing(all)) return;
    }
    for (const SiteIndex site : growing) {
      if (!add_if_growing({site})) add_level(site);
    }
    for (const SiteIndex site : others) add_level(site);
  }

  std::optional<Growth> growth_of(const std::vector<Level>& levels) const {
    if (!steps_.enough_for_verdict()) return std::nullopt;
    return find_growth(levels, std::ssize(steps_.list));
  }

  // Unnamed, and older than the steps: a weight that happens to have the size of what leaks.
  bool is_unnamed_weight(const Buffer& buffer) const {
    return buffer.origin == Origin::kUnnamed && buffer.owner < steps_.list.front().span;
  }

  bool moves_during_steps(SiteIndex site) const {
    if (!steps_.enough_for_verdict()) return false;
    const std::vector<LevelPoint>& points = sites_[site].history;
    return points.empty() || points.back().span > steps_.list.front().span;
  }

  bool is_candidate(const Buffer& buffer) const {
    if (buffer.freed == kNever) return true;
    if (steps_.list.empty()) return false;
    const SpanIndex last_step = steps_.list.back().span;
    return buffer.owner < last_step && buffer.live_at(steps_.spans[last_step].last);
  }

  // The sum of the sites' live bytes at the start of each step.
  std::vector<Level> levels_of(const std::vector<SiteIndex>& sites) const {
    std::vector<Level> changes;
    for (const SiteIndex site : sites) {
      LevelPoint before{};
      for (const LevelPoint& point : sites_[site].history) {
        const auto step = std::ranges::lower_bound(steps_.list, point.span, {}, &Step::span);
        if (step == steps_.list.end()) break;
        changes.push_back({step - steps_.list.begin(), point.requested - before.requested, point.held - before.held,
                           point.buffers - before.buffers});
        before = point;
      }
    }
    if (sites.size() > 1) std::ranges::stable_sort(changes, {}, &Level::step);
    std::vector<Level> levels{{0, 0}};
    for (const Level& change : changes) {
      if (change.step != levels.back().step) levels.push_back(levels.back());
      levels.back().step = change.step;
      levels.back().bytes += change.bytes;
      levels.back().held += change.held;
      levels.back().buffers += change.buffers;
    }
    const auto same = [](const Level& a, const Level& b) { return a.bytes == b.bytes; };
    levels.erase(std::unique(levels.begin(), levels.end(), same), levels.end());
    return levels;
  }

  template <typename Predicate>
  LeakSite gather(const std::vector<SiteIndex>& sites, Predicate is_wanted) const {
    LeakSite leak;
    leak.allocator = sites_[sites.front()].key.allocator;
    leak.kind = sites_[sites.front()].key.kind;
    for (const SiteIndex site : sites) {
      const size_t before = leak.buffers.size();
      std::ranges::copy_if(buffers_[site], std::back_inserter(leak.buffers),
                           [&](const Buffer* buffer) { return is_wanted(*buffer); });
      if (leak.buffers.size() > before) leak.kernels.push_back(sites_[site].key.kernel);
    }
    std::ranges::sort(leak.buffers);  // The lifetimes hold them in order of birth.
    leak.bytes = total_bytes(leak.buffers);
    return leak;
  }

  LeakSite gather_candidates(const std::vector<SiteIndex>& sites) const {
    return gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer); });
  }

  // Calls that follow the last step may be a leak of their own, or a prediction that gathers its results.
  bool piles_up_after_the_steps(const LeakSite& leak) const {
    std::set<SpanIndex> calls;
    for (const Buffer* buffer : leak.buffers) {
      if (buffer->owner > steps_.list.back().span && buffer->special_step_id == 0) calls.insert(buffer->owner);
    }
    return calls.size() >= kStepsForVerdict;
  }

  void add_level(SiteIndex site) { add_level(gather_candidates({site})); }

  void add_level(LeakSite leak) {
    if (leak.buffers.empty()) return;
    if (!steps_.enough_for_verdict() || piles_up_after_the_steps(leak)) {
      leak.verdict = Verdict::kUndecided;
    } else {
      leak.bytes_per_step = 0;
    }
    found_.push_back(std::move(leak));
  }

  // The buffers that make up a site's growth.
  LeakSite gather_pile(const std::vector<SiteIndex>& sites, const Growth& growth) const {
    LeakSite pile =
        gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer) && !is_unnamed_weight(buffer); });
    const bool most_is_gone = gather_candidates(sites).bytes * 2 < growth.top_bytes;
    if (!most_is_gone && !pile.buffers.empty() && !growth.released) return pile;

    // The pile was let go, or replaced, before the last record. Its highest point stands in for it.
    const Time top = steps_.spans[steps_.list[static_cast<size_t>(growth.top_step)].span].first;
    return gather(sites, [&](const Buffer& buffer) {
      if (buffer.freed < top || is_unnamed_weight(buffer)) return false;
      return buffer.live_at(sites_[buffer.site].peak_time) || (!growth.released && is_candidate(buffer));
    });
  }

  bool add_if_growing(const std::vector<SiteIndex>& sites) {
    std::vector<Level> levels = levels_of(sites);
    const std::optional<Growth> growth = growth_of(levels);
    if (!growth) return false;
    LeakSite leak = gather_pile(sites, *growth);
    if (leak.buffers.empty()) return false;
    if (growth->replaces_one_buffer) {
      leak = gather(sites, [newest = leak.buffers.back()](const Buffer& buffer) { return &buffer == newest; });
    }

    Bytes proven = 0;
    for (const Buffer* buffer : leak.buffers) {
      if (is_proven(*buffer)) proven += buffer->bytes;
    }
    leak.verdict = Verdict::kUndecided;
    if (proven * 2 > leak.bytes) leak.verdict = Verdict::kGrowing;
    leak.bytes_per_step = growth->bytes_per_step;
    if (growth->bytes_per_step <= 0) leak.bytes_per_step = rate_by_count(leak, growth->buffers_per_step);
    leak.released_at_step = release_step(leak, *growth);
    leak.levels = std::move(levels);
    found_.push_back(std::move(leak));
    for (const SiteIndex site : sites) {
      add_level(
          gather({site}, [&](const Buffer& buffer) { return is_candidate(buffer) && is_unnamed_weight(buffer); }));
    }
    return true;
  }

  // Frees at exit are no release: the program must have gone on to do something else.
  std::optional<int64_t> release_step(const LeakSite& leak, const Growth& growth) const {
    if (growth.released) return steps_.list[static_cast<size_t>(growth.top_step)].number;
    const Buffer& middle = *leak.buffers[leak.buffers.size() / 2];
    const bool went_on = middle.freed != kNever && middle.freed_span + 1 < steps_.spans.size();
    if (!went_on || leak.buffers.size() == 1) return std::nullopt;
    return steps_.number_at(middle.freed_span);
  }

  const Steps& steps_;
  const std::deque<Site>& sites_;
  std::vector<std::vector<const Buffer*>> buffers_;  // By site.
  std::vector<LeakSite> found_;
};

}  // namespace

std::vector<LeakSite> find_leak_sites(const Names& names, const Steps& steps, const Lifetimes& lifetimes) {
  return LeakFinder(steps, lifetimes).find(names);
}

Bytes total_bytes(std::span<const Buffer* const> buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->bytes;
  return total;
}

}  // namespace mlog
