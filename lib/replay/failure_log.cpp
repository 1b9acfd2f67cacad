#include "replay/failure_log.h"

#include <algorithm>
#include <span>

namespace mlog {

// The error follows the latest failure on its allocator, and is often repeated.
bool attach_to_failure(FailedTensor& error, std::vector<LoggedFailure>& failures) {
  // Enough for the processes of one job that fail together. Looking at all would be quadratic.
  constexpr size_t kRecentFailures = 64;
  const auto compatible = [](const std::string& a, const std::string& b) { return a == b || a.empty() || b.empty(); };
  const auto recent = std::span(failures).last(std::min(failures.size(), kRecentFailures));
  const auto latest = std::find_if(recent.rbegin(), recent.rend(), [&](const LoggedFailure& logged) {
    return compatible(logged.failure.process, error.process) && compatible(logged.failure.allocator, error.allocator);
  });
  if (latest == recent.rend()) return false;
  if (!latest->tensor) {
    latest->tensor = std::move(error);
    return true;
  }
  return latest->tensor->shape == error.shape || !error.shape || latest->failure.request.has_value();
}

Failure failure_behind(const FailedTensor& error) {
  Failure failure;
  failure.allocator = error.allocator;
  failure.process = error.process;
  failure.line = error.line;
  failure.from_text = true;
  return failure;
}

}  // namespace mlog
