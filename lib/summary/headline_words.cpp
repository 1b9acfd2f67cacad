// The answer in one line, for the end of `record` and for each update of `watch`.

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "answer/doubt.h"
#include "base/sizes.h"
#include "leaks/words.h"
#include "oom/diagnosis.h"
#include "oom/words.h"
#include "summary/summary.h"
#include "summary/worst.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// "Peak 17.8 MiB on CPU_bfc, RSS 346 MiB."
std::string describe_highest_peak(const Session& session, size_t session_count) {
  const Accounts& accounts = session.run().accounts;
  const std::vector<AllocatorId>& allocators = session.selection().allocators();
  const auto highest = std::ranges::max_element(allocators, {}, [&](auto id) { return accounts[id].known_peak(); });
  std::string text = "Peak unknown";
  if (highest_peak_of(session) && std::ranges::none_of(accounts.all, &Account::is_lower_bound)) {
    const Account& account = accounts[*highest];
    std::string_view what = account.is_computed ? "Computed peak" : "Peak";
    if (session.run().agent.is_snapshot) what = "Live";
    text = fmt::format("{} {} on {}", what, format_size(account.peak.bytes),
                       short_allocator_name(session.names()[*highest]));
    if (session_count > 1) text += fmt::format(" in process {}", session.run().process);
  }
  if (const std::optional<HostGrowth>& host = leaks_of(session).host) text += ", RSS " + format_size(host->peak_rss);
  return text + ".";
}

std::string in_process(const Session& session, size_t session_count) {
  return session_count > 1 ? fmt::format("In process {}: ", session.run().process) : "";
}

}  // namespace

std::string describe_first_failure(std::span<const Session* const> sessions, const Worst& worst) {
  if (worst.failed == nullptr) return "";
  const Session& failed = *worst.failed;
  return in_process(failed, sessions.size()) + failure_finding(failures_of(failed), failed.names());
}

std::string describe_verdict_of_all(std::span<const Session* const> sessions, const Worst& worst, bool is_running) {
  if (sessions.size() > 1 && worst.verdict == Verdict::kStable)
    return fmt::format("None of the {} processes leaks.", sessions.size());
  const Session& judged = session_behind_verdict(sessions, worst);
  const Leaks& leaks = leaks_of(judged);
  const bool is_early = is_running && doubt_if<doubt::TooFewSteps>(leaks.doubt) != nullptr;
  if (is_early && worst.verdict == Verdict::kUndecided && !leaks.host_rises())
    return in_process(judged, sessions.size()) + "It is too early to tell whether it leaks.";
  return in_process(judged, sessions.size()) + leak_findings(judged).front().text;
}

Headline headline_of(std::span<const Session* const> sessions, bool is_running) {
  const Worst worst = find_worst(sessions);
  const std::string peak = describe_highest_peak(worst.highest, sessions.size());
  const std::string verdict = describe_verdict_of_all(sessions, worst, is_running);
  if (worst.failed == nullptr)
    return {peak + " " + verdict, command_after_summary(session_behind_verdict(sessions, worst))};

  std::string text = describe_first_failure(sessions, worst) + " " + peak;
  // After a failure, only a leak that it has not named is news.
  if (worst.verdict == Verdict::kGrowing && failures_of(*worst.failed).front().cause() != FailureCause::kLeak)
    text += " " + verdict;
  return {text, command_after_summary(*worst.failed)};
}

}  // namespace mlog
