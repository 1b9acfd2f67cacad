// The way in for every log: any format, plain or compressed, becomes records and notices in a sink.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/pattern.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

struct Reader;

struct ReadOptions {
  const Reader* reader = nullptr;        // Null: tell the format from the content.
  std::optional<Pattern> step_marker{};  // A matching line of text begins a step.
  std::optional<Pattern> lines{};        // Only matching lines of text are read.
  bool timestamps = false;               // Reading them from text takes time, and few commands need them.
  unsigned threads = 1;
  bool is_of_running_job = false;  // Past a limit, text is then left out, and not refused.
};

// Reads any format, once, front to back. Throws Error, with `name` in it, for input that cannot be used.
ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink);

}  // namespace mlog
