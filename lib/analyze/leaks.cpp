#include "analyze/leaks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace mlog {
namespace {

// "scope_12/v" and "scope/v" give the same. So do all the buffers that are named only by their size.
std::string family_name(std::string_view kernel) {
  if (kernel.starts_with(kUnnamedPrefix)) return std::string(kUnnamedPrefix);
  std::string name;
  while (!kernel.empty()) {
    std::string_view part = take_until(kernel, '/');
    part = part.substr(0, part.find_last_not_of("0123456789_") + 1);
    name.append(part).append("/");
  }
  return name;
}

bool is_proven(const Buffer& buffer) { return buffer.origin != Origin::kInferred || buffer.free_logged; }

Bytes total_bytes(const std::vector<const Buffer*>& buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->bytes;
  return total;
}

class LeakFinder {
 public:
  explicit LeakFinder(const Run& run) : run_(run), steps_(run.steps.list), buffers_(run.sites.size()) {
    for (const Buffer& buffer : run.buffers) {
      if (buffer.origin != Origin::kUnsized && !buffer.superseded) buffers_[buffer.site].push_back(&buffer);
    }
  }

  std::vector<LeakSite> find() {
    std::map<std::pair<AllocatorId, std::string>, std::vector<SiteIndex>> families;
    for (SiteIndex site = 0; site < run_.sites.size(); ++site) {
      if (!add_if_growing({site})) {
        families[{run_.sites[site].allocator, family_name((*run_.names)[run_.sites[site].kernel])}].push_back(site);
      }
    }
    for (auto& [key, members] : families) {
      // Buffers without a name have nothing in common, so the weights among them stay apart.
      const auto apart = std::stable_partition(members.begin(), members.end(),
                                               [&, unnamed = key.second == kUnnamedPrefix](SiteIndex site) {
                                                 return !unnamed || moves_after_warm_up(site);
                                               });
      const std::vector<SiteIndex> together(members.begin(), apart);
      const bool grows = together.size() > 1 && add_if_growing(together);
      for (auto site = grows ? apart : members.begin(); site != members.end(); ++site) add_level(*site);
    }
    return std::move(found_);
  }

 private:
  bool moves_after_warm_up(SiteIndex site) const {
    const auto points = run_.sites[site].history.points();
    return steps_.size() >= kStepsForVerdict && !points.empty() && points.back().span > steps_[2].span;
  }

  bool is_candidate(const Buffer& buffer) const {
    if (buffer.freed == kNever) return true;
    return !steps_.empty() && buffer.owner < steps_.back().span && buffer.live_at(run_.spans[steps_.back().span].last);
  }

  // The sum of the sites' live bytes at the start of each step.
  std::vector<Level> levels_of(const std::vector<SiteIndex>& sites) const {
    std::vector<Level> changes;
    for (const SiteIndex site : sites) {
      LevelHistory::Point before{};
      for (const LevelHistory::Point& point : run_.sites[site].history.points()) {
        const auto step = std::ranges::lower_bound(steps_, point.span, {}, &Step::span);
        if (step == steps_.end()) break;
        changes.push_back({step - steps_.begin(), point.requested - before.requested, point.held - before.held,
                           point.buffers - before.buffers});
        before = point;
      }
    }
    std::ranges::stable_sort(changes, {}, &Level::step);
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
    leak.allocator = run_.sites[sites.front()].allocator;
    for (const SiteIndex site : sites) {
      const size_t before = leak.buffers.size();
      std::ranges::copy_if(buffers_[site], std::back_inserter(leak.buffers),
                           [&](const Buffer* buffer) { return is_wanted(*buffer); });
      if (leak.buffers.size() > before) leak.kernels.push_back(run_.sites[site].kernel);
    }
    std::ranges::sort(leak.buffers);  // The run holds them in order of birth.
    leak.bytes = total_bytes(leak.buffers);
    return leak;
  }

  LeakSite gather_candidates(const std::vector<SiteIndex>& sites) const {
    return gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer); });
  }

  void add_level(SiteIndex site) {
    LeakSite leak = gather_candidates({site});
    if (leak.buffers.empty()) return;
    if (steps_.size() < kStepsForVerdict) {
      leak.verdict = Verdict::kUndecided;
    } else {
      leak.bytes_per_step = 0;
    }
    found_.push_back(std::move(leak));
  }

  bool add_if_growing(const std::vector<SiteIndex>& sites) {
    if (steps_.size() < kStepsForVerdict) return false;
    std::vector<Level> levels = levels_of(sites);
    const std::optional<Growth> growth = find_growth(levels, std::ssize(steps_));
    if (!growth) return false;

    LeakSite leak = gather_candidates(sites);
    if (leak.bytes * 2 < growth->top_bytes) {
      // The pile was let go, or replaced, before the last record. Its highest point stands in for it.
      const Time top = run_.spans[steps_[static_cast<size_t>(growth->top_step)].span].first;
      leak = gather(sites, [&](const Buffer& buffer) {
        return buffer.freed >= top && (buffer.live_at(run_.sites[buffer.site].peak_time) || is_candidate(buffer));
      });
    }
    if (leak.buffers.empty()) return false;
    Bytes proven = 0;
    for (const Buffer* buffer : leak.buffers) proven += is_proven(*buffer) ? buffer->bytes : 0;
    leak.verdict = proven * 2 > leak.bytes ? Verdict::kGrowing : Verdict::kUndecided;
    leak.bytes_per_step = growth->bytes_per_step;
    leak.released_at_step = release_step(leak, *growth);
    leak.levels = std::move(levels);
    found_.push_back(std::move(leak));
    return true;
  }

  // Frees at exit are no release: the program must have gone on to do something else.
  std::optional<int64_t> release_step(const LeakSite& leak, const Growth& growth) const {
    if (growth.released) return steps_[static_cast<size_t>(growth.top_step)].number;
    const Buffer& middle = *leak.buffers[leak.buffers.size() / 2];
    const bool went_on = middle.freed != kNever && middle.freed_span + 1 < run_.spans.size();
    return went_on && leak.buffers.size() > 1 ? run_.steps.number_at(middle.freed_span) : std::nullopt;
  }

  const Run& run_;
  const std::vector<Step>& steps_;
  std::vector<std::vector<const Buffer*>> buffers_;  // By site.
  std::vector<LeakSite> found_;
};

// Why a leak cannot be ruled out; empty if it can.
std::string find_doubt(const Run& run, const Selection& selection, const std::vector<LeakSite>& sites) {
  for (const Warning& warning : run.warnings) {
    if (warning.severity() == Severity::kUntrusted && selection.concerns(warning)) return warning.detail;
  }
  for (const AllocatorId allocator : selection.allocators()) {
    if (hides_leaks(run.account(allocator))) return (*run.names)[allocator] + " gives no allocation ids";
  }
  if (std::ranges::none_of(run.allocators, [&](AllocatorId id) { return run.account(id).has_buffers; })) {
    return "the log shows no buffers";
  }
  if (run.steps.list.empty()) return "the log shows no steps";
  const auto undecided = std::ranges::find(sites, Verdict::kUndecided, &LeakSite::verdict);
  if (undecided == sites.end()) return "";
  if (run.steps.list.size() >= kStepsForVerdict)
    return "the frees of " + (*run.names)[undecided->kernel()] + " may be unlogged";
  return fmt::format("the log has {}, and a verdict takes {}", count_of(std::ssize(run.steps.list), "step"),
                     kStepsForVerdict);
}

}  // namespace

bool hides_leaks(const Account& account) { return account.ids.kernel_allocations_without_id > account.ids.seen; }

Leaks find_leaks(const Run& run, const Selection& selection) {
  Leaks leaks;
  leaks.sites = LeakFinder(run).find();
  const auto keep_buffers = [&](auto is_wanted) {
    for (LeakSite& site : leaks.sites)
      std::erase_if(site.buffers, [&](const Buffer* buffer) { return !is_wanted(*buffer); });
    std::erase_if(leaks.sites, [](const LeakSite& site) { return site.buffers.empty(); });
  };
  keep_buffers([&](const Buffer& buffer) {
    return selection.has_allocator(buffer.allocator) && selection.has_kernel_of(buffer);
  });
  if (std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict) == 0)
    leaks.doubt = find_doubt(run, selection, leaks.sites);
  keep_buffers([&](const Buffer& buffer) { return selection.has_span(buffer.owner); });

  const Names& names = *run.names;
  Bytes leaked = 0;
  for (LeakSite& site : leaks.sites) {
    site.bytes = total_bytes(site.buffers);
    leaks.candidate_bytes += site.bytes;
    if (site.verdict == Verdict::kGrowing) leaked += site.bytes;
    if (site.verdict == Verdict::kUndecided && site.bytes_per_step) {
      leaks.warnings.push_back({Anomaly::kInferredGrowth, std::ssize(site.buffers),
                                fmt::format("results of {} pile up with no free in the log", names[site.kernel()]),
                                names[site.allocator]});
    }
  }
  if (leaks.doubt.empty()) leaks.leaked_bytes = leaked;
  std::ranges::sort(leaks.sites, {}, [&](const LeakSite& site) {
    return std::tuple(site.verdict != Verdict::kGrowing, -site.bytes, std::string_view(names[site.kernel()]),
                      std::string_view(names[site.allocator]));
  });
  return leaks;
}

}  // namespace mlog
