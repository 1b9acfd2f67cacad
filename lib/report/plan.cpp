#include "report/plan.h"

#include <algorithm>

#include "peak/peak.h"
#include "steps/step_table.h"

namespace mlog {
namespace {

CloseUp& close_up_of(std::vector<CloseUp>& close_ups, const Steps& steps, std::optional<StepIndex> step) {
  const auto known = std::ranges::find(close_ups, step, &CloseUp::step);
  if (known != close_ups.end()) return *known;
  TimeWindow window{1, kNever};
  if (step) {
    window = steps.window_of(*step);
  } else if (!steps.list.empty()) {
    window.last = steps.window_of(0).first - 1;
  }
  window.last = std::min(window.last, steps.end_time);
  return close_ups.emplace_back(CloseUp{step, window});
}

}  // namespace

std::optional<StepIndex> typical_step(const Steps& steps, const Account& account, std::optional<StepIndex> other_than) {
  const std::vector<SpanFigures> figures = figures_by_step(steps, account);
  std::vector<std::pair<Bytes, StepIndex>> ranked;
  for (StepIndex step = 1; step + 1 < figures.size(); ++step) {
    if (step != other_than) ranked.emplace_back(figures[step].allocated, step);
  }
  if (ranked.empty()) return std::nullopt;
  std::ranges::sort(ranked);
  return ranked[ranked.size() / 2].second;
}

std::vector<CloseUp> choose_close_ups(const Steps& steps, const Account& account, const Selection& selection,
                                      std::optional<SpanIndex> failure, size_t most_chosen) {
  std::vector<StepIndex> chosen;
  for (StepIndex step = 0; selection.limits_steps() && step < steps.list.size(); ++step) {
    if (selection.has_step(step) && chosen.size() < most_chosen) chosen.push_back(step);
  }
  std::vector<CloseUp> close_ups;
  if (!chosen.empty()) close_up_of(close_ups, steps, chosen.front());
  const std::optional<StepIndex> at_peak = peak_step(account, steps);
  close_up_of(close_ups, steps, at_peak).has_peak = true;
  if (failure) close_up_of(close_ups, steps, steps.index_at(*failure)).has_failure = true;
  for (const StepIndex step : chosen) close_up_of(close_ups, steps, step).is_chosen = true;
  if (!chosen.empty()) return close_ups;
  if (const std::optional<StepIndex> typical = typical_step(steps, account, at_peak)) {
    close_up_of(close_ups, steps, typical).is_typical = true;
  }
  return close_ups;
}

namespace {

constexpr size_t kMostAllocators = 6;
// Three for each pixel, so that a zoom shows more. The smaller allocators are seldom looked at.
constexpr size_t kCellsOfFirstAllocator = 3000;
constexpr size_t kCellsOfOtherAllocators = 600;
// The page has room for no more of either.
constexpr size_t kMostChosenSteps = 50;
constexpr size_t kMostEventsOfStep = 50'000;
constexpr size_t kCellsOfHugeStep = 8000;

// At each sample of the whole run, every variable is matched with a buffer.
size_t affordable_cells(size_t wanted, size_t variables) {
  constexpr size_t kMatchesInAll = 1'500'000;
  constexpr size_t kLeastCells = 200;
  return std::clamp(kMatchesInAll / std::max<size_t>(variables, 1), kLeastCells, wanted);
}

std::optional<SpanIndex> span_of_first_failure(const Run& run, AllocatorId allocator) {
  for (const LoggedFailure& logged : run.failures) {
    if (failed_on(logged, allocator, run)) return logged.span;
  }
  return std::nullopt;
}

}  // namespace

bool failed_on(const LoggedFailure& logged, AllocatorId allocator, const Run& run) {
  return logged.run == run.number && logged.failure.allocator == (*run.names)[allocator];
}

ReportPlan plan_report(const Run& run, const Selection& selection) {
  ReportPlan plan{&run.steps};
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = run.accounts[allocator];
    if (account.peak.bytes == 0 || plan.allocators.size() == kMostAllocators) continue;
    const size_t cells = plan.allocators.empty() ? kCellsOfFirstAllocator : kCellsOfOtherAllocators;
    plan.allocators.push_back(
        {allocator, affordable_cells(cells, run.agent.variables.size()),
         choose_close_ups(run.steps, account, selection, span_of_first_failure(run, allocator), kMostChosenSteps)});
  }
  for (StepIndex step = 0; selection.limits_steps() && step < run.steps.list.size(); ++step) {
    if (selection.has_step(step)) ++plan.chosen_steps;
  }
  return plan;
}

std::vector<SampledAllocator> ReportPlan::sampling() const {
  std::vector<SampledAllocator> all;
  for (const AllocatorPlan& plan : allocators) {
    std::vector<SampledWindow> windows{{{1, kNever}, plan.cells, cells_of_run(*steps, plan.cells)}};
    for (const CloseUp& close_up : plan.close_ups) {
      windows.push_back({close_up.window, kMostEventsOfStep, even_cells(close_up.window, kCellsOfHugeStep)});
    }
    all.push_back({plan.allocator, std::move(windows)});
  }
  return all;
}

}  // namespace mlog
