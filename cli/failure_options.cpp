#include "failure_options.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "session/selection.h"
#include "session/session.h"
#include "shared_options.h"

namespace mlog {
namespace {

// Those that failed, and those that hold memory.
std::vector<std::string> allocators_in(const ReplayedLog& log) {
  std::set<std::string> allocators;
  for (const LoggedFailure& logged : log.run.failures) allocators.insert(logged.failure.allocator);
  for (const AllocatorId id : log.run.accounts.reported) allocators.insert(log.names()[id]);
  allocators.erase("");
  return {allocators.begin(), allocators.end()};
}

}  // namespace

void FailureOptions::declare(Options& options, std::string number_help) {
  options.number("--failure", number, 1, std::move(number_help));
  declare_allocator(options, allocator);
}

std::vector<Diagnosis> FailureOptions::select(const ReplayedLog& log, const GivenFigures& given) const {
  const Run& run = log.run;
  std::vector<Diagnosis> failures = failures_of(run, given);
  const size_t count = std::max(run.failures.size(), failures.size());
  if (number && *number > count) {
    throw Error("there is no failure {}: {} holds {}.", *number, log.name,
                count_of(static_cast<int64_t>(count), "failure"));
  }
  const std::vector<std::string> known = allocators_in(log);
  if (allocator && std::ranges::count(known, *allocator) == 0) {
    throw Error("{}.", describe_missing_allocator(allocator, known));
  }
  std::erase_if(failures, [&](const Diagnosis& failure) {
    if (number && static_cast<int64_t>(*number) != failure.logged->number) return true;
    return allocator && *allocator != failure.failure().allocator;
  });
  return failures;
}

}  // namespace mlog
