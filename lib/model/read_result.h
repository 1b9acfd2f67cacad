#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "model/record.h"

namespace mlog {

// What an input turned out to hold.
struct ReadResult {
  bool has_lines = false;   // It is text, with the program's own output among the records.
  bool is_profile = false;  // Its step boundaries are the profiler's.
  int64_t memory_records = 0;
  int64_t trace_events = 0;
  int64_t agent_samples = 0;  // Of host memory. With them, a recording is of use even without records.
  bool has_failures = false;  // Or warnings that are not failures.
  // The error for a command that finds nothing to work on: why, and what to do about it.
  std::string explanation_if_empty;
  // Text without records can still be a job's log, in which nothing failed. Other empty input cannot.
  bool is_log = true;

  void count(std::span<const Record> records) {
    for (const Record& record : records) {
      const RecordFamily family = family_of(record.kind);
      if (family == RecordFamily::kMemory) ++memory_records;
      if (family == RecordFamily::kTrace) ++trace_events;
    }
  }

  int64_t all_records() const { return memory_records + trace_events; }
  bool shows_memory() const { return all_records() + agent_samples > 0; }
  bool empty() const { return !shows_memory() && !has_failures; }
};

}  // namespace mlog
