#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "read/notice.h"
#include "read/read_log.h"
#include "replay/account.h"
#include "replay/anomalies.h"
#include "replay/steps.h"

namespace mlog {

struct LoggedFailure {
  Failure failure;
  std::optional<FailedTensor> tensor{};
  int64_t run = 1;
  SpanIndex span = 0;
  Time time = 0;
  std::vector<Buffer> live{};  // On that allocator, at that moment.
};

struct Capture {
  CaptureStart start;
  std::optional<CaptureEnd> end;
};

// What a replay keeps of one run: enough for every report, and in proportion to buffers, kernels and steps.
struct Run {
  std::shared_ptr<Names> names;
  ReadResult input;
  int64_t number = 1;
  int64_t run_count = 1;
  std::optional<Capture> capture;

  std::vector<Account> accounts;        // By AllocatorId.
  std::vector<AllocatorId> allocators;  // The ones to report, highest peak first.
  std::deque<Site> sites;
  // In order of birth: the buffers never freed, and those live at an allocator's peak, at their site's
  // highest point, or when the last step began.
  std::vector<Buffer> buffers;
  std::deque<Span> spans;
  std::vector<Function> functions;
  Steps steps;
  Time end_time = 0;

  std::vector<LoggedFailure> failures;  // Of all runs in the log.
  int64_t harmless_warnings = 0;
  Warnings warnings;

  const Account& account(AllocatorId allocator) const { return accounts[index(allocator)]; }
  bool truncated() const { return has(warnings, Anomaly::kTruncated); }
};

}  // namespace mlog
