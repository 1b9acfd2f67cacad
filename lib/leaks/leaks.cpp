#include "leaks/leaks.h"

#include <algorithm>
#include <tuple>

#include "leaks/by_loop.h"
#include "leaks/excuses.h"
#include "leaks/verdicts.h"

namespace mlog {
namespace {

// After its loop has been found.
void name_holder(LeakSite& site, const Holders& holders, const Phases& phases) {
  Sighting seen = holders.of_pile(site.buffers);
  const bool gets_larger = site.verdict() == Verdict::kGrowing && (site.buffers.size() == 1 || !site.gains_buffers);
  if (!seen && gets_larger) seen = holders.of_successor(*site.buffers.front());
  const bool grows_by_fold =
      site.verdict() == Verdict::kGrowing && site.loop != kNoPhase && !phases[site.loop].gives_steps;
  if (const Sighting models = holders.of_models(); !seen && models && grows_by_fold) {
    if (is_outer_loop(phases, site.loop) && models.scan->time > site.buffers.front()->born) seen = models;
  }
  if (seen) site.held_by = seen.holding->path;
}

template <typename Predicate>
void keep_buffers(std::vector<LeakSite>& sites, Predicate is_wanted) {
  for (LeakSite& site : sites) std::erase_if(site.buffers, [&](const Buffer* buffer) { return !is_wanted(*buffer); });
  std::erase_if(sites, [](const LeakSite& site) { return site.buffers.empty(); });
}

void sort_worst_first(std::vector<LeakSite>& sites, const Names& names) {
  std::ranges::sort(sites, {}, [&](const LeakSite& site) {
    return std::tuple(site.verdict(), -site.bytes, std::string_view(names[site.kernel()]),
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
  // What a variable holds needs no other cause.
  const auto is_unexplained = [](const LeakSite& site) { return site.verdict() == Verdict::kGrowing && !site.held_by; };
  if (std::ranges::any_of(leaks.sites, is_unexplained)) leaks.cause_of_tensors = find_remaking(run.agent, run.steps);
  // A cache fills in one pass over the data, and not with each.
  const auto may_fill_cache = [&](const LeakSite& site) {
    const bool is_by_pass = site.loop != kNoPhase && is_outer_loop(run.steps.phases, site.loop);
    return !is_by_pass && is_in_input_pipeline(site, run.agent);
  };
  if (!leaks.cause_of_tensors && any_growing(leaks.sites) && may_fill_cache(leaks.sites.front())) {
    const LeakSite& site = leaks.sites.front();
    leaks.cause_of_tensors = {CauseKind::kInputPipeline, "", names[site.typical().place].source,
                              std::ssize(site.buffers)};
  }
  if (host && host->rises() && host->split.was_walked() && !host->split.shares.kernels)
    leaks.warnings.push_back({Anomaly::kOtherMalloc, 1});
  return leaks;
}

Holders index_holders(const Session& session) { return Holders(session.run().agent.scans); }

Leaks find_all_leaks(const Session& session) { return find_leaks(session.run()); }

Leaks find_selected_leaks(const Session& session) {
  const Leaks& all = all_leaks_of(session);
  return select_leaks(all.sites, all.host, session.run(), session.selection());
}

}  // namespace

Verdict Leaks::verdict() const {
  if (any_growing(sites) || grows_in_other_steps || host_grows()) return Verdict::kGrowing;
  if (doubt || (host && host->verdict == Verdict::kUndecided)) return Verdict::kUndecided;
  return Verdict::kStable;
}

std::optional<Cause> Leaks::cause() const {
  if (host_leads_with_measures() || !cause_of_tensors) return cause_on_host();
  return cause_of_tensors;
}

Leaks find_leaks(const Run& run) {
  const Holders holders(run.agent.scans);
  std::vector<LeakSite> sites = find_leak_sites(run, holders);
  for (LeakSite& site : sites) {
    if (site.evidence.rises > 0) find_loop_and_rate(site, run.steps);
    name_holder(site, holders, run.steps.phases);
  }
  excuse_what_is_no_leak(sites, run, holders);
  return select_leaks(std::move(sites), judge_host(run.agent, run.steps), run, Selection(run, {}));
}

const Leaks& all_leaks_of(const Session& session) { return session.once<find_all_leaks>(); }

const Leaks& leaks_of(const Session& session) {
  if (!session.filters().any()) return all_leaks_of(session);
  return session.once<find_selected_leaks>();
}

const Holders& holders_of(const Session& session) { return session.once<index_holders>(); }

Doubt why_undecided(const LeakSite& site, const Names& names) {
  const std::string& kernel = names[site.kernel()];
  if (site.reason == Reason::kNoFrees) return doubt::PileWithoutFrees{kernel};
  if (site.reason == Reason::kCacheOfUnknownSize) return doubt::CacheOfUnknownSize{site.bytes};
  if (site.reason == Reason::kAfterLastStep)
    return doubt::PileAfterLastStep{names[site.typical().kernel], site.bytes, site.place(names), site.held_by};
  return doubt::UnclearRise{kernel, site.kernels.size(), site.evidence.rise,
                            !site.evidence.since_step && site.loop == kNoPhase};
}

}  // namespace mlog
