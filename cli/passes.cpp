#include "passes.h"

#include <algorithm>

namespace mlog {

Subject replay_for_steps(LogFile& log, const Filters& filters) {
  if (!filters.step) return log.replay();
  log.allow_rereading();
  const Subject first = log.replay();
  return log.replay_again(first, {.peak_window = Selection(first.run, filters).window()});
}

Subject replay_after_warm_up(LogFile& log, size_t steps) {
  if (steps > 0) log.allow_rereading();
  Subject first = log.replay();
  const Run& run = first.run;
  const TimeWindow window = Selection::after_warm_up(run, steps).window();
  const auto peaks_later = [&](AllocatorId id) { return window.contains(run.account(id).peak_time); };
  if (steps >= run.steps.list.size() || std::ranges::all_of(run.allocators, peaks_later)) return first;
  return log.replay_again(first, {.peak_window = window});
}

TotalledRun replay_with_totals(LogFile& log, const Filters& filters, Grouping grouping, Needs needs) {
  std::optional<Subject> first;
  std::optional<Selection> steps;
  if (filters.step) {
    log.allow_rereading();
    steps.emplace(first.emplace(log.replay()).run, filters);
  }
  KernelTotals totals(log.names(), grouping, filters.kernel, steps ? &*steps : nullptr);
  Subject subject = first && steps ? log.replay_again(*first, {.peak_window = steps->window(), .observers = {&totals}})
                                   : log.replay({.observers = {&totals}}, needs);
  std::vector<KernelRow> rows = totals.finish(subject.run, Selection(subject.run, filters));
  return {std::move(subject), std::move(rows)};
}

}  // namespace mlog
