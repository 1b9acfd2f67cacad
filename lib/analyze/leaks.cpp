#include "analyze/leaks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/text.h"

namespace mlog {
namespace {

// "scope_12/v" and "scope/v" give the same. So do all the buffers that are named only by their size.
std::string family_name(std::string_view kernel) {
  if (kernel.starts_with(kUnnamedPrefix)) return std::string(kUnnamedPrefix);
  std::string name;
  while (!kernel.empty()) {
    std::string_view part = take_until(kernel, '/');
    part = part.substr(0, part.find_last_not_of("0123456789_:") + 1);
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

Bytes rate_by_count(const LeakSite& leak, double buffers_per_step) {
  std::vector<const Buffer*> by_size = leak.buffers;
  std::ranges::sort(by_size, {}, &Buffer::bytes);
  const Bytes median = by_size[by_size.size() / 2]->bytes;
  const double rate = buffers_per_step * static_cast<double>(median);
  return std::max<Bytes>(1, std::llround(std::min(rate, static_cast<double>(kMaxBytes))));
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
      families[{run_.sites[site].allocator, family_name((*run_.names)[run_.sites[site].kernel])}].push_back(site);
    }
    for (const auto& [key, members] : families) judge_family(members, key.second == kUnnamedPrefix);
    return std::move(found_);
  }

 private:
  // Members that grow by themselves get their own rows, unless the growth is spread over the others too.
  void judge_family(const std::vector<SiteIndex>& members, bool unnamed) {
    std::vector<SiteIndex> growing;
    std::vector<SiteIndex> others;
    for (const SiteIndex site : members) {
      if (growth_of(levels_of({site}))) {
        growing.push_back(site);
      } else if (unnamed && !moves_during_steps(site)) {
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
    return steps_.size() < kStepsForVerdict ? std::nullopt : find_growth(levels, std::ssize(steps_));
  }

  // Unnamed, and older than the steps: a weight that happens to have the size of what leaks.
  bool is_bystander(const Buffer& buffer) const {
    return buffer.origin == Origin::kUnnamed && buffer.owner < steps_.front().span;
  }

  bool moves_during_steps(SiteIndex site) const {
    const auto points = run_.sites[site].history.points();
    return steps_.size() >= kStepsForVerdict && (points.empty() || points.back().span > steps_.front().span);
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

  // Calls that follow the last step may be a leak of their own, or a prediction that gathers its results.
  bool piles_up_after_the_steps(const LeakSite& leak) const {
    std::set<SpanIndex> calls;
    for (const Buffer* buffer : leak.buffers) {
      if (buffer->owner > steps_.back().span && buffer->special_step_id == 0) calls.insert(buffer->owner);
    }
    return calls.size() >= kStepsForVerdict;
  }

  void add_level(SiteIndex site) { add_level(gather_candidates({site})); }

  void add_level(LeakSite leak) {
    if (leak.buffers.empty()) return;
    if (steps_.size() < kStepsForVerdict || piles_up_after_the_steps(leak)) {
      leak.verdict = Verdict::kUndecided;
    } else {
      leak.bytes_per_step = 0;
    }
    found_.push_back(std::move(leak));
  }

  bool add_if_growing(const std::vector<SiteIndex>& sites) {
    std::vector<Level> levels = levels_of(sites);
    const std::optional<Growth> growth = growth_of(levels);
    if (!growth) return false;

    LeakSite leak = gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer) && !is_bystander(buffer); });
    if (gather_candidates(sites).bytes * 2 < growth->top_bytes || leak.buffers.empty() || growth->released) {
      // The pile was let go, or replaced, before the last record. Its highest point stands in for it.
      const Time top = run_.spans[steps_[static_cast<size_t>(growth->top_step)].span].first;
      leak = gather(sites, [&](const Buffer& buffer) {
        return buffer.freed >= top && !is_bystander(buffer) &&
               (buffer.live_at(run_.sites[buffer.site].peak_time) || (!growth->released && is_candidate(buffer)));
      });
    }
    if (leak.buffers.empty()) return false;
    if (growth->replaces_one_buffer)
      leak = gather(sites, [newest = leak.buffers.back()](const Buffer& buffer) { return &buffer == newest; });
    Bytes proven = 0;
    for (const Buffer* buffer : leak.buffers) proven += is_proven(*buffer) ? buffer->bytes : 0;
    leak.verdict = proven * 2 > leak.bytes ? Verdict::kGrowing : Verdict::kUndecided;
    leak.bytes_per_step =
        growth->bytes_per_step > 0 ? growth->bytes_per_step : rate_by_count(leak, growth->buffers_per_step);
    leak.released_at_step = release_step(leak, *growth);
    leak.levels = std::move(levels);
    found_.push_back(std::move(leak));
    for (const SiteIndex site : sites)
      add_level(gather({site}, [&](const Buffer& buffer) { return is_candidate(buffer) && is_bystander(buffer); }));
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
    if (obscures_growth(warning) && selection.concerns(warning)) return warning.detail;
  }
  for (const AllocatorId allocator : selection.allocators()) {
    if (run.account(allocator).mostly_without_ids()) return (*run.names)[allocator] + " gives no allocation ids";
  }
  if (std::ranges::none_of(run.allocators, [&](AllocatorId id) { return run.account(id).has_buffers; })) {
    return "the log shows no buffers";
  }
  if (run.steps.list.empty()) return "the log shows no steps";
  const auto undecided = std::ranges::find(sites, Verdict::kUndecided, &LeakSite::verdict);
  if (undecided == sites.end()) return "";
  if (run.steps.list.size() >= kStepsForVerdict) return why_undecided(run, *undecided);
  return fmt::format("the log has {}, and a verdict takes {}", count_of(std::ssize(run.steps.list), "step"),
                     kStepsForVerdict);
}

}  // namespace

std::string why_undecided(const Run& run, const LeakSite& site) {
  return fmt::format(
      "results of {} pile up{}", (*run.names)[site.kernel()],
      site.bytes_per_step ? " with no free in the log" : " after the last step (--step-kernel judges those calls)");
}

bool obscures_growth(const Warning& warning) {
  return warning.severity() == Severity::kUntrusted || warning.anomaly == Anomaly::kBufferedStepMarkers;
}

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
  const auto any_growing = [&] { return std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict) > 0; };
  const bool grows = any_growing();
  if (!grows) leaks.doubt = find_doubt(run, selection, leaks.sites);
  keep_buffers([&](const Buffer& buffer) { return selection.has_span(buffer.owner); });
  leaks.grows_in_other_steps = grows && !any_growing();

  const Names& names = *run.names;
  Bytes leaked = 0;
  for (LeakSite& site : leaks.sites) {
    site.bytes = total_bytes(site.buffers);
    leaks.candidate_bytes += site.bytes;
    if (site.verdict == Verdict::kGrowing) leaked += site.bytes;
    if (site.verdict == Verdict::kUndecided && site.bytes_per_step) {
      leaks.warnings.push_back(
          {Anomaly::kInferredGrowth, std::ssize(site.buffers), why_undecided(run, site), names[site.allocator]});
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
