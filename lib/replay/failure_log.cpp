#include "replay/failure_log.h"

#include <algorithm>

namespace mlog {

// The error follows the latest failure on its allocator, and is often repeated.
bool attach_to_failure(FailedTensor& tensor, std::vector<LoggedFailure>& failures) {
  constexpr size_t kRecentFailures = 64;
  const auto compatible = [](const std::string& a, const std::string& b) { return a == b || a.empty() || b.empty(); };
  const auto recent = std::span(failures).last(std::min(failures.size(), kRecentFailures));
  const auto latest = std::find_if(recent.rbegin(), recent.rend(), [&](const LoggedFailure& logged) {
    return compatible(logged.failure.process, tensor.process) && compatible(logged.failure.allocator, tensor.allocator);
  });
  if (latest == recent.rend()) return false;
  if (!latest->tensor) {
    latest->tensor = std::move(tensor);
    return true;
  }
  return latest->tensor->shape == tensor.shape || !tensor.shape || latest->failure.request.has_value();
}

void place_failure(size_t number, AllocatorId allocator, const Ledger& ledger, LoggedFailure& logged) {
  // Copying all live buffers for each of thousands of short dumps would be quadratic.
  constexpr size_t kAlwaysJoined = 16;
  constexpr size_t kBuffersPerChunk = 16;
  logged.span = ledger.current_span();
  logged.time = ledger.now();
  if (number < kAlwaysJoined || ledger.live_count() <= kBuffersPerChunk * logged.failure.chunks.size())
    logged.live = ledger.live_on(allocator);
}

}  // namespace mlog
