#pragma once

#include <memory>
#include <optional>

#include "read/read_log.h"
#include "replay/ledger.h"
#include "replay/run.h"

namespace mlog {

struct ReplayOptions {
  ReadOptions read{};
  LedgerOptions ledger{};
  std::optional<int64_t> run{};  // Which of several runs, from 1. Absent: the last.
};

// Reads a log and replays it. A second pass must be given the first one's `names`, so that ids agree.
Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names);

}  // namespace mlog
