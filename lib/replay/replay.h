#pragma once

#include <memory>
#include <string>

#include "io/byte_source.h"
#include "model/run.h"
#include "replay/replay_options.h"

namespace mlog {

// Reads a log and replays it. A second pass must be given the first one's `names`, so that ids agree.
// If the log has fewer runs than the options ask for, the result has only `run_count` to show it.
Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names);

}  // namespace mlog
