#include "leaks/leaks.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "leaks/growth.h"
#include "leaks/verdicts.h"

namespace mlog {
namespace {

struct Sighting {
  const HolderScan* scan;
  const Holding* holding;

  auto operator<=>(const Sighting&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

using SightingsByBirth = std::multimap<Time, Sighting>;

// The newest buffer of a pile is also in the loop's own variable, which must not pass for the holder.
std::optional<std::string> holder_of_pile(const LeakSite& site, const SightingsByBirth& sightings) {
  std::map<Sighting, double> held;
  for (const Buffer* buffer : site.buffers) {
    const auto [first, last] = sightings.equal_range(buffer->born);
    for (auto seen = first; seen != last; ++seen) held[seen->second] += seen->second.holding->tensors_for_each;
  }
  std::optional<std::string> holder;
  for (const auto& [sighting, buffers] : held) {
    if (buffers <= 1 && site.buffers.size() > 1) continue;
    const Time time = sighting.scan->time;
    const auto present =
        std::ranges::count_if(site.buffers, [time](const Buffer* each) { return each->live_at(time); });
    if (2 * buffers > static_cast<double>(present)) holder = sighting.holding->path;
  }
  return holder;
}

// One buffer that is replaced by ever larger ones was another buffer at each scan, from the same site.
std::optional<std::string> holder_of_successor(const Buffer& buffer, std::span<const HolderScan> scans) {
  std::optional<std::string> holder;
  for (const HolderScan& scan : scans) {
    Bytes largest = 0;
    for (const Holding& holding : scan.holdings) {
      for (const HeldBuffer& held : holding.buffers) {
        if (held.site != buffer.site || held.bytes <= largest) continue;
        largest = held.bytes;
        holder = holding.path;
      }
    }
  }
  return holder;
}

// Gives each site the variable that held most of its buffers, in the latest scan that found one.
void name_holders(std::span<LeakSite> sites, std::span<const HolderScan> scans) {
  SightingsByBirth sightings;
  for (const HolderScan& scan : scans) {
    for (const Holding& holding : scan.holdings) {
      for (const HeldBuffer& buffer : holding.buffers) sightings.emplace(buffer.born, Sighting{&scan, &holding});
    }
  }
  if (sightings.empty()) return;
  for (LeakSite& site : sites) {
    site.held_by = holder_of_pile(site, sightings);
    const bool is_one_growing_buffer = site.buffers.size() == 1 && site.verdict() == Verdict::kGrowing;
    if (!site.held_by && is_one_growing_buffer) site.held_by = holder_of_successor(*site.buffers.front(), scans);
  }
}

template <typename Predicate>
void keep_buffers(std::vector<LeakSite>& sites, Predicate is_wanted) {
  for (LeakSite& site : sites) std::erase_if(site.buffers, [&](const Buffer* buffer) { return !is_wanted(*buffer); });
  std::erase_if(sites, [](const LeakSite& site) { return site.buffers.empty(); });
}

void sort_worst_first(std::vector<LeakSite>& sites, const Names& names) {
  std::ranges::sort(sites, {}, [&](const LeakSite& site) {
    return std::tuple(site.verdict() != Verdict::kGrowing, -site.bytes, std::string_view(names[site.kernel()]),
                      std::string_view(names[site.allocator]));
  });
}

std::optional<int64_t> end_of_large_rises(const std::vector<LeakSite>& sites, Bytes all) {
  std::optional<int64_t> step;
  Bytes rise = 0;
  for (const LeakSite& site : sites) {
    if (site.reason != Reason::kLevel || site.evidence.rise == 0) continue;
    step = std::max(step, site.evidence.last_rise_step);
    rise += site.evidence.rise;
  }
  if (static_cast<double>(rise) < kShareWorthADoubt * static_cast<double>(all)) return std::nullopt;
  return step;
}

// Null if there is none.
const LeakSite* largest_undecided(const std::vector<LeakSite>& sites) {
  const LeakSite* largest = nullptr;
  for (const LeakSite& site : sites) {
    if (site.verdict() == Verdict::kUndecided && (largest == nullptr || site.bytes > largest->bytes)) largest = &site;
  }
  return largest;
}

bool any_growing(const std::vector<LeakSite>& sites) {
  return std::ranges::find(sites, Verdict::kGrowing, &LeakSite::verdict) != sites.end();
}

// Keras keeps each batch's output until `predict` returns. If the job never gets there, that pile is its problem. So
// it is if a variable holds it, or if `predict` is called in a loop, whose pile outlasts each call.
void excuse_output_of_predict(std::vector<LeakSite>& sites, const Steps& steps) {
  const std::optional<AgentLoop>& loop = steps.agent_loop;
  if (!loop || loop->kind != LoopKind::kPredict || loop->is_in_outer_loop) return;
  for (LeakSite& site : sites) {
    const bool is_let_go = std::ranges::none_of(site.buffers, [](const Buffer* each) { return each->freed == kNever; });
    if (site.verdict() == Verdict::kStable || site.held_by || !is_let_go) continue;
    site.reason = Reason::kGatheredByPredict;
    site.bytes_per_step = 0;
    site.levels.clear();
  }
}

// Why a leak cannot be ruled out, although nothing is growing.
std::optional<Doubt> remaining_doubt(const std::vector<LeakSite>& sites, const Names& names, const Accounts& accounts,
                                     const std::optional<Doubt>& about_growth) {
  const bool lacks_steps = doubt_if<doubt::TooFewSteps>(about_growth) != nullptr;
  const bool lacks_allocators = doubt_if<doubt::NoSuchAllocator>(about_growth) != nullptr;
  if (about_growth && !lacks_steps && !lacks_allocators) return about_growth;
  if (std::ranges::none_of(accounts.all, &Account::has_buffers)) return doubt::NoBuffers{};
  if (lacks_steps) return about_growth;
  const LeakSite* undecided = largest_undecided(sites);
  if (undecided == nullptr) return std::nullopt;
  return why_undecided(*undecided, names);
}

Leaks select_leaks(std::vector<LeakSite> sites, const std::optional<HostGrowth>& host, const Run& run,
                   const Selection& selection) {
  const Names& names = *run.names;
  Leaks leaks;
  leaks.basis = run.steps.basis();
  keep_buffers(sites, [&](const Buffer& buffer) {
    return selection.has_allocator(buffer.allocator) && selection.has_kernel_of(buffer);
  });
  const bool grows = any_growing(sites);
  if (!grows)
    leaks.doubt = remaining_doubt(sites, names, run.accounts, doubt_about_growth(run, selection.only_allocator()));
  keep_buffers(sites, [&](const Buffer& buffer) { return selection.has_span(buffer.owner); });
  leaks.grows_in_other_steps = grows && !any_growing(sites);

  Bytes leaked = 0;
  for (LeakSite& site : sites) {
    site.bytes = total_bytes(site.buffers);
    leaks.candidate_bytes += site.bytes;
    if (site.verdict() == Verdict::kGrowing) leaked += site.bytes;
    if (site.reason == Reason::kNoFrees) {
      leaks.warnings.push_back({Anomaly::kInferredGrowth, std::ssize(site.buffers),
                                seen::PileWithoutFrees{names[site.kernel()]}, names[site.allocator]});
    }
  }
  leaks.level_since_step = end_of_large_rises(sites, leaks.candidate_bytes);
  if (!leaks.doubt) leaks.leaked_bytes = leaked;
  sort_worst_first(sites, names);
  leaks.sites = std::move(sites);

  leaks.host = host;
  if (any_growing(leaks.sites) || leaks.host_grows()) leaks.cause = find_cause(run.agent, run.steps);
  if (!leaks.cause && any_growing(leaks.sites))
    leaks.cause = input_pipeline_behind(leaks.sites.front(), run.agent, names);
  return leaks;
}

Leaks find_all_leaks(const Session& session) { return find_leaks(session.run()); }

Leaks find_selected_leaks(const Session& session) {
  const Leaks& all = all_leaks_of(session);
  return select_leaks(all.sites, all.host, session.run(), session.selection());
}

}  // namespace

Leaks find_leaks(const Run& run) {
  std::vector<LeakSite> sites = find_leak_sites(*run.names, run.steps, run.lifetimes);
  name_holders(sites, run.agent.scans);
  excuse_output_of_predict(sites, run.steps);
  return select_leaks(std::move(sites), judge_host(run.agent, run.steps), run, Selection(run, {}));
}

const Leaks& all_leaks_of(const Session& session) { return session.once<find_all_leaks>(); }

const Leaks& leaks_of(const Session& session) {
  if (!session.filters().any()) return all_leaks_of(session);
  return session.once<find_selected_leaks>();
}

Doubt why_undecided(const LeakSite& site, const Names& names) {
  const std::string& kernel = names[site.kernel()];
  if (site.reason == Reason::kNoFrees) return doubt::PileWithoutFrees{kernel};
  if (site.reason == Reason::kAfterLastStep)
    return doubt::PileAfterLastStep{names[site.typical().kernel], site.bytes, site.place(names), site.held_by};
  return doubt::UnclearRise{kernel, site.kernels.size(), site.evidence.rise, !site.evidence.since_step};
}

}  // namespace mlog
