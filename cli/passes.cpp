#include "passes.h"

#include <algorithm>

namespace mlog {
namespace {

TotalledLog finish_totals(ReplayedLog log, KernelTotals& totals, const Filters& filters) {
  std::vector<KernelRow> rows = totals.finish(log.run.accounts, log.run.lifetimes.buffers, select(log.run, filters));
  return {std::move(log), std::move(rows)};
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

ReplayedLog replay_after_warm_up(LogFile& file, size_t steps) {
  if (steps > 0) file.allow_rereading();
  ReplayedLog first = file.replay({}, Needs::kRecordsOrFailures);
  const Run& run = first.run;
  const TimeWindow window = window_after_warm_up(run.steps, steps);
  const auto peaks_later = [&](AllocatorId id) { return window.contains(run.accounts[id].peak.time); };
  if (steps >= run.steps.list.size() || std::ranges::all_of(run.accounts.reported, peaks_later)) return first;
  return file.replay_again(first, {.peak_window = window});
}

TotalledLog replay_with_totals(LogFile& file, const Filters& filters, Grouping grouping, Needs needs) {
  if (!filters.step) {
    KernelTotals totals(file.names(), grouping, filters.kernel, nullptr);
    return finish_totals(file.replay({.observers = {&totals}}, needs), totals, filters);
  }
  file.allow_rereading();
  const ReplayedLog first = file.replay();
  const Selection steps = select(first.run, filters);
  KernelTotals totals(file.names(), grouping, filters.kernel, &steps);
  return finish_totals(file.replay_again(first, {.peak_window = steps.window(), .observers = {&totals}}), totals,
                       filters);
}

}  // namespace mlog
