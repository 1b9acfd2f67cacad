#pragma once

#include <optional>
#include <vector>

#include "model/buffer.h"
#include "model/failure.h"

namespace mlog {

// A failure, with its error and its place in the replay.
struct LoggedFailure {
  Failure failure;
  std::optional<FailedTensor> tensor{};
  int64_t number = 1;  // In the log, from 1.
  int64_t run = 1;
  SpanIndex span = 0;
  Time time = 0;
  std::vector<Buffer> live{};  // On that allocator, at that moment.
};

}  // namespace mlog
