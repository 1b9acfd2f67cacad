// Folds a log to a size, for `convert --max-size` and for a recording that has reached its bound. The log may have been
// folded before. It takes three passes: plan.h finds what to keep, capture.h makes the folds, and the last one writes.
#pragma once

#include <string>

#include "formats/stream/record_writer.h"
#include "io/output.h"
#include "session/session.h"

namespace mlog {

struct FoldGoal {
  Bytes size = 0;
  StreamFormat format = StreamFormat::kDelimited;
  Compression compression = Compression::kNone;
};

// Without any folding.
bool fits_as_it_is(Log& log, const FoldGoal& goal);

struct FoldedLog {
  std::string bytes;         // The whole file. If the log cannot be made to fit, they are more than the goal's.
  Warnings warnings;         // About the log.
  bool is_smallest = false;  // Nothing is left that could be folded.
};

FoldedLog fold_log(Log& log, const FoldGoal& goal);

}  // namespace mlog
