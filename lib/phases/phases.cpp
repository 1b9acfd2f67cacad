#include "phases/phases.h"

#include <algorithm>

#include "leaks/leaks.h"

namespace mlog {
namespace {

std::vector<Verdict> verdicts_by_phase(const Steps& steps, const Leaks& leaks) {
  const Phases& phases = steps.phases;
  std::vector<Verdict> verdicts(phases.size(), Verdict::kStable);
  const auto mark = [&](PhaseIndex phase, Verdict verdict) {
    for (phase = phases.listed_as(phase); phase != kNoPhase; phase = phases[phase].parent) {
      verdicts[phase] = std::min(verdicts[phase], verdict);
    }
  };
  const auto mark_steps = [&](Verdict verdict) {
    for (const Step& step : steps.list) mark(phases.at(step.span), verdict);
  };
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() == Verdict::kStable || site.reason == Reason::kTooShortToTell) continue;
    if (site.loop != kNoPhase) mark(site.loop, site.verdict());
    // A leak that goes on through several loops has the first for its own.
    for (const Buffer* buffer : site.buffers) {
      const PhaseIndex made_in = phases.at(buffer->owner);
      const bool is_in_own_loop = site.loop != kNoPhase && phases[site.loop].window().contains(buffer->born);
      if (!is_in_own_loop && (site.loop == kNoPhase || !phases[made_in].rounds.empty())) mark(made_in, site.verdict());
    }
  }
  if (leaks.host && leaks.host->loop != kNoPhase) {
    mark(leaks.host->loop, leaks.host->verdict);
  } else if (leaks.host) {
    mark_steps(leaks.host->verdict);
  }
  const bool is_about_a_pile = std::ranges::any_of(leaks.sites, [](const LeakSite& site) {
    return site.verdict() == Verdict::kUndecided && site.reason != Reason::kTooShortToTell;
  });
  if (leaks.doubt && !is_about_a_pile) std::ranges::replace(verdicts, Verdict::kStable, Verdict::kUndecided);
  return verdicts;
}

// NOLINTNEXTLINE(misc-no-recursion): the replay bounds how deep phases nest.
void add_rows(PhaseIndex index, int depth, const Phases& phases, std::vector<PhaseRow>& rows) {
  if (phases[index].is_listed) rows.push_back({index, depth++});
  for (const PhaseIndex child : phases[index].children) add_rows(child, depth, phases, rows);
}

std::vector<PhaseRow> find_phase_rows(const Session& session) {
  const Run& run = session.run();
  const Phases& phases = run.steps.phases;
  std::vector<PhaseRow> rows;
  if (phases.empty()) return rows;
  for (PhaseIndex index = 0; index < phases.size(); ++index) {
    if (phases[index].parent == kNoPhase) add_rows(index, 0, phases, rows);
  }
  std::vector<std::optional<Bytes>> peaks(phases.size());
  if (const std::vector<AllocatorId>& allocators = session.selection().allocators(); !allocators.empty()) {
    const Account& account = run.accounts[allocators.front()];
    if (account.has_buffers && !account.is_lower_bound) peaks = peaks_by_phase(run.steps, account);
  }
  const std::vector<Verdict> verdicts = verdicts_by_phase(run.steps, leaks_of(session));
  for (PhaseRow& row : rows) {
    row.peak = peaks[row.phase];
    row.verdict = verdicts[row.phase];
  }
  return rows;
}

}  // namespace

const std::vector<PhaseRow>& phases_of(const Session& session) { return session.once<find_phase_rows>(); }

}  // namespace mlog
