#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/input.h"
#include "model/run.h"
#include "replay/replay_options.h"

namespace mlog {

// Reads a log and replays one process of it. A second pass must be given the first one's `names`, so that ids agree.
// If the log has fewer runs or processes than the options ask for, the result has only their counts to show it.
Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names);

// What to find out about a process, which counts from 1.
using BooksForProcess = std::function<BookOptions(int64_t process)>;

// The same for every process in one pass, in their order. There is always at least one.
std::vector<Run> replay_processes(std::unique_ptr<ByteSource> source, const std::string& name,
                                  const ReplayOptions& options, const std::shared_ptr<Names>& names,
                                  const BooksForProcess& books_for);

}  // namespace mlog
