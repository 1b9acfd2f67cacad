#pragma once

#include <memory>
#include <string>

#include "read/byte_source.h"
#include "read/read_options.h"
#include "read/record_sink.h"

namespace mlog {

struct ReadResult {
  InputFormat format = InputFormat::kText;
  int64_t memory_records = 0;
  int64_t trace_events = 0;
  bool has_failures = false;  // Or warnings that are not failures.
  // Why the input may hold nothing, and what to do about it.
  std::string explanation_if_empty;
  // Text without records can still be a job's log, in which nothing failed. Other empty input cannot.
  bool is_log = true;

  bool empty() const { return memory_records + trace_events == 0 && !has_failures; }
};

// Reads any format, once, front to back. Throws Error, with `name` in it, for input that cannot be used.
ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink);

}  // namespace mlog
