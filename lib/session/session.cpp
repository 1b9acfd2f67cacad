#include "session/session.h"

#include <fmt/format.h>

#include "base/text.h"

namespace mlog {

std::string ReplayedLog::title() const {
  if (run.process_count == 1) return name;
  return fmt::format("process {} of {}", run.process, name);
}

std::optional<int64_t> ReplayedLog::process() const {
  if (run.process_count == 1 && !run.agent.has_agent) return std::nullopt;
  return run.process;
}

std::string ReplayedLog::command(std::string_view verb, std::string_view options) const {
  if (options.empty()) return fmt::format("memlog {} {}", verb, arguments);
  return fmt::format("memlog {} {} {}", verb, arguments, options);
}

std::string path_in_command(const std::string& path) {
  if (path == "-") return "FILE";
  return shell_word(path);
}

DoubtFinder doubts_of(const Run& run) { return {*run.names, run.steps, run.accounts, run.warnings}; }

Leaks leaks_of(const Run& run, const Selection& selection) {
  return find_leaks(*run.names, run.steps, run.accounts, run.lifetimes, run.agent, selection,
                    doubts_of(run).about_growth(selection.only_allocator()));
}

RoleJudge role_judge_of(const Run& run, const Leaks& leaks) {
  return {*run.names, run.steps, run.lifetimes, run.agent, leaks.sites};
}

RoleJudge role_judge_of(const Run& run) {
  return role_judge_of(run, leaks_of(run, {*run.names, run.steps, run.accounts, {}}));
}

Composition composition_of_peak(const Run& run, AllocatorId allocator, const RoleJudge& judge) {
  const Account& account = run.accounts[allocator];
  return compose(allocator, buffers_at_peak(allocator, account, run.lifetimes.buffers), account.peak.time, judge,
                 run.agent.variables, *run.names);
}

std::vector<Composition> compositions_of_peaks(const Run& run, const RoleJudge& judge) {
  std::vector<Composition> compositions;
  compositions.reserve(run.accounts.reported.size());
  for (const AllocatorId allocator : run.accounts.reported)
    compositions.push_back(composition_of_peak(run, allocator, judge));
  return compositions;
}

Peak peak_of(const Run& run, AllocatorId allocator) {
  return analyze_peak(allocator, run.accounts[allocator], run.steps, run.lifetimes.buffers);
}

std::vector<Diagnosis> failures_of(const Run& run, const GivenFigures& given) {
  if (run.failures.empty() && !run.kill) return {};
  std::optional<FailureSurroundings> surroundings;
  if (run.input.shows_memory()) {
    surroundings.emplace(*run.names, run.steps, run.accounts, run.lifetimes, run.agent,
                         leaks_of(run, {*run.names, run.steps, run.accounts, {}}));
  }
  const auto diagnosis_of = [&](const LoggedFailure& logged) {
    RunAtFailure around;
    if (surroundings && logged.run == run.number) around = surroundings->around(logged);
    return diagnose(logged, std::move(around), *run.names, given);
  };
  std::vector<Diagnosis> failures;
  for (const LoggedFailure& logged : run.failures) {
    if (!run.is_picked || logged.run == run.number) failures.push_back(diagnosis_of(logged));
  }
  if (run.kill) {
    Diagnosis kill = diagnosis_of(*run.kill);
    if (kill.run.host_was_climbing) failures.push_back(std::move(kill));
  }
  return failures;
}

}  // namespace mlog
