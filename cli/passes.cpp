#include "passes.h"

#include <algorithm>
#include <deque>

#include "session/session.h"

namespace mlog {
namespace {

TotalledLog finish_totals(ReplayedLog log, KernelTotals& totals, const Filters& filters) {
  const Run& run = log.run;
  const Selection selection = select(run, filters);
  std::vector<KernelRow> rows =
      totals.grouping().needs_compositions()
          ? totals.finish(run.accounts, compositions_of_peaks(run, role_judge_of(run)), selection)
          : totals.finish(run.accounts, run.lifetimes.buffers, selection);
  return {std::move(log), std::move(rows)};
}

BookOptions unobserved(int64_t /*process*/) { return {}; }

ReplayedLog leave_out_warm_up(LogFile& file, ReplayedLog first, size_t steps) {
  const Run& run = first.run;
  const TimeWindow window = window_after_warm_up(run.steps, steps);
  const auto peaks_later = [&](AllocatorId id) { return window.contains(run.accounts[id].peak.time); };
  if (steps >= run.steps.list.size() || std::ranges::all_of(run.accounts.reported, peaks_later)) return first;
  return file.replay_again(first, {.peak_window = window});
}

TotalledLog total_over_steps(LogFile& file, const ReplayedLog& first, const Filters& filters, Grouping grouping) {
  const Selection steps = select(first.run, filters);
  KernelTotals totals(file.names(), grouping, filters.kernel, &steps);
  return finish_totals(file.replay_again(first, {.peak_window = steps.window(), .observers = {&totals}}), totals,
                       filters);
}

// The first pass finds the steps and the leaks, and the second how each buffer ends.
TotalledLog total_by_role(LogFile& file, const Filters& filters) {
  file.allow_rereading();
  const ReplayedLog first = file.replay();
  const RoleJudge judge = role_judge_of(first.run);
  RoleLog roles(judge);
  const ReplayedLog second =
      file.replay_again(first, {.peak_window = select(first.run, filters).window(), .observers = {&roles}});
  for (const Composition& peak : compositions_of_peaks(second.run, role_judge_of(second.run))) roles.adopt(peak);
  return total_over_steps(file, first, filters, {.by = GroupBy::kRole, .roles = &roles});
}

}  // namespace

Selection FirstPass::select(const Filters& filters) const {
  Selection selection = mlog::select(log.run, filters);
  selection.set_renamed(renamed);
  return selection;
}

FirstPass replay_before_streaming(LogFile& file, const Filters& filters) {
  file.allow_rereading();
  RenamedBuffers renamed(filters.kernel, file.names());
  ReplayedLog log = file.replay({.observers = {&renamed}});
  return {std::move(log), renamed.take()};
}

ReplayedLog replay_for_steps(LogFile& file, const Filters& filters) {
  if (!filters.step) return file.replay();
  file.allow_rereading();
  const ReplayedLog first = file.replay();
  return file.replay_again(first, {.peak_window = select(first.run, filters).window()});
}

std::vector<ReplayedLog> replay_processes_after_warm_up(LogFile& file, size_t steps) {
  if (steps > 0) file.allow_rereading();
  std::vector<ReplayedLog> logs = file.replay_processes(unobserved, Needs::kRecordsOrFailures);
  for (ReplayedLog& log : logs) log = leave_out_warm_up(file, std::move(log), steps);
  return logs;
}

TotalledLog replay_with_totals(LogFile& file, const Filters& filters, Grouping grouping, Needs needs) {
  if (grouping.by == GroupBy::kRole) return total_by_role(file, filters);
  if (!filters.step) {
    KernelTotals totals(file.names(), grouping, filters.kernel, nullptr);
    return finish_totals(file.replay({.observers = {&totals}}, needs), totals, filters);
  }
  file.allow_rereading();
  return total_over_steps(file, file.replay(), filters, grouping);
}

std::vector<TotalledLog> replay_processes_with_totals(LogFile& file, const Filters& filters, Needs needs) {
  std::vector<TotalledLog> totalled;
  if (filters.step) {
    file.allow_rereading();
    for (const ReplayedLog& first : file.replay_processes(unobserved, Needs::kRecords)) {
      totalled.push_back(total_over_steps(file, first, filters, {}));
    }
    return totalled;
  }
  std::deque<KernelTotals> totals;
  const auto observed = [&](int64_t /*process*/) {
    return BookOptions{.observers = {&totals.emplace_back(file.names(), Grouping{}, filters.kernel, nullptr)}};
  };
  for (ReplayedLog& log : file.replay_processes(observed, needs)) {
    totalled.push_back(finish_totals(std::move(log), totals[totalled.size()], filters));
  }
  return totalled;
}

std::vector<SampledAllocator> sample_again(LogFile& file, const ReplayedLog& first,
                                           std::vector<SampledAllocator> wanted) {
  if (wanted.empty()) return {};
  SampleTracer tracer(std::move(wanted));
  return tracer.finish(file.replay_again(first, {.observers = {&tracer}}).run.lifetimes);
}

ReplayedLog replay_failed_process(LogFile& file, Needs needs) {
  std::vector<ReplayedLog> logs = file.replay_processes(unobserved, needs);
  const auto failed = std::ranges::find_if(logs, [](const ReplayedLog& log) { return !failures_of(log.run).empty(); });
  if (failed == logs.end()) return std::move(logs.front());
  failed->name = failed->title();
  return std::move(*failed);
}

}  // namespace mlog
