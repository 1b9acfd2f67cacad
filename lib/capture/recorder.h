#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "capture/environment.h"
#include "read/notice.h"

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
};

// Runs the command, and writes its memory log as it comes. If writing fails, `complain` is told and the job goes on.
Recording record_job(const RecordingOptions& options, const std::function<void(const std::string&)>& complain);

}  // namespace mlog
