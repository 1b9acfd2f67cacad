#include "failure_options.h"

#include <set>

#include "base/error.h"
#include "base/text.h"

namespace mlog {

void FailureOptions::declare(Options& options, std::string number_help) {
  options.number("--failure", number, 1, std::move(number_help));
  declare_allocator(options, allocator);
}

std::vector<Diagnosis> FailureOptions::select(const Subject& subject, const GivenFigures& given,
                                              bool only_this_run) const {
  const Run& run = subject.run;
  if (number > run.failures.size()) {
    throw Error("there is no failure {}: {} holds {}.", *number, subject.name,
                count_of(std::ssize(run.failures), "failure"));
  }
  std::set<std::string> allocators;
  for (const LoggedFailure& logged : run.failures) allocators.insert(logged.failure.allocator);
  for (const AllocatorId id : run.allocators) allocators.insert(subject.names()[id]);
  allocators.erase("");
  if (allocator && !allocators.contains(*allocator)) {
    throw Error("the log has no allocator '{}': it has {}.", *allocator,
                allocators.empty() ? "none" : list_some(std::vector(allocators.begin(), allocators.end()), 12));
  }
  std::vector<Diagnosis> failures = diagnose_failures(run, given);
  std::erase_if(failures, [&](const Diagnosis& failure) {
    return (number && static_cast<int64_t>(*number) != failure.number) ||
           (allocator && *allocator != failure.failure().allocator) ||
           (only_this_run && failure.logged->run != run.number);
  });
  return failures;
}

}  // namespace mlog
