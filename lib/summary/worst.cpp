#include "summary/worst.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "oom/diagnosis.h"

namespace mlog {
namespace {

// A leak is worse than a doubt, and a doubt worse than none.
std::pair<bool, Bytes> leak_rank(const Session* session) {
  const std::optional<Bytes> leaked = leaks_of(*session).leaked_bytes;
  return {leaked != 0, leaked.value_or(0)};
}

// The same for the process's other memory. Of two that are level, the larger.
std::tuple<bool, bool, Bytes, Bytes> host_rank(const Session* session) {
  const Leaks& leaks = leaks_of(*session);
  const HostGrowth host = leaks.host.value_or(HostGrowth{.verdict = Verdict::kStable});
  return {leaks.host_grows(), host.verdict == Verdict::kUndecided, host.leaked(), host.peak_rss};
}

}  // namespace

std::optional<Bytes> highest_peak_of(const Session& session) {
  std::optional<Bytes> highest;
  for (const AllocatorId id : session.selection().allocators())
    highest = std::max(highest, session.run().accounts[id].known_peak());
  return highest;
}

Bytes largest_leak_of(const Session& session) {
  return std::max(all_leaks_of(session).leaked_bytes.value_or(0), all_leaks_of(session).leaked_on_host());
}

std::optional<Cause> Worst::cause() const {
  if (std::optional<Cause> own = leaks_of(leader()).cause()) return own;
  return leaks_of(host_leads() ? leakiest : on_host).cause();
}

Worst find_worst(std::span<const Session* const> sessions) {
  const auto peak = [](const Session* session) { return highest_peak_of(*session); };
  const auto verdict = [](const Session* session) { return leaks_of(*session).verdict(); };
  const auto failed = std::ranges::find_if(sessions, [](const Session* each) { return !failures_of(*each).empty(); });
  return {**std::ranges::max_element(sessions, {}, peak), **std::ranges::max_element(sessions, {}, leak_rank),
          **std::ranges::max_element(sessions, {}, host_rank), failed == sessions.end() ? nullptr : *failed,
          verdict(std::ranges::min(sessions, {}, verdict))};
}

const Session& session_behind_verdict(std::span<const Session* const> sessions, const Worst& worst) {
  if (worst.verdict == Verdict::kStable) return worst.highest;
  const auto has_it = [&](const Session* session) { return leaks_of(*session).verdict() == worst.verdict; };
  return has_it(&worst.leader()) ? worst.leader() : **std::ranges::find_if(sessions, has_it);
}

}  // namespace mlog
