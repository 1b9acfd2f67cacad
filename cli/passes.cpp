#include "passes.h"

namespace mlog {

Subject replay_for_steps(LogFile& log, const Filters& filters) {
  if (!filters.step) return log.replay();
  log.allow_rereading();
  const Subject first = log.replay();
  return log.replay_again(first, {.peak_window = Selection(first.run, filters).window()});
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
