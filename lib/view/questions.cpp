#include "view/questions.h"

namespace mlog {

DoubtFinder doubts_of(const Run& run) { return {*run.names, run.steps, run.accounts, run.warnings}; }

Leaks leaks_of(const Run& run, const Selection& selection) {
  return find_leaks(*run.names, run.steps, run.accounts, run.lifetimes, run.inside, selection,
                    doubts_of(run).about_growth(selection.only_allocator()));
}

Peak peak_of(const Run& run, AllocatorId allocator) {
  return analyze_peak(allocator, run.accounts[allocator], run.steps, run.lifetimes.buffers);
}

std::vector<Diagnosis> failures_of(const Run& run, const GivenFigures& given) {
  std::vector<Diagnosis> failures;
  failures.reserve(run.failures.size());
  for (const LoggedFailure& logged : run.failures) {
    if (run.is_picked && logged.run != run.number) continue;
    std::optional<int64_t> step;
    if (logged.run == run.number) step = run.steps.number_at(logged.span);
    failures.push_back(diagnose(logged, step, *run.names, given));
  }
  return failures;
}

}  // namespace mlog
