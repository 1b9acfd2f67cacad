#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/pattern.h"
#include "model/capture.h"
#include "tf/logging.h"

namespace mlog {

struct RecordingOptions {
  std::vector<std::string> command;
  std::string path;
  LoggingOptions logging{};
  std::optional<Pattern> step_marker{};
};

struct Recording {
  CaptureEnd end;
  int64_t records = 0;
  int64_t traced_allocations = 0;
  int64_t steps = 0;
  int64_t failures = 0;
  bool whole = true;  // False if writing failed on the way.

  bool saw_memory() const { return records + traced_allocations + failures > 0; }
};

using WriteErrorHandler = std::function<void(const Error&)>;

// Runs the command, and writes its memory log as it comes. If writing fails, the handler is told and the job goes on.
Recording record_job(const RecordingOptions& options, const WriteErrorHandler& on_write_error);

}  // namespace mlog
