#pragma once

#include <set>
#include <string>

#include "formats/failure/failure_text.h"
#include "formats/tally.h"
#include "formats/text/line_scanner.h"

namespace mlog {

// The part of reading text that needs file order: line numbers, failures, and the count of what was wrong.
class TextSequencer {
 public:
  TextSequencer(const ReadOptions& options, RecordSink& sink) : options_(options), sink_(sink), failures_(sink) {}

  void deliver(TextBatch& batch, int64_t line_ends);
  void deliver_complete_failures() { failures_.deliver_complete(); }
  void skip_oversized_line() { oversized_.add(next_line_++); }
  // `last_line_open`: the text did not end with a line break.
  void finish(bool last_line_open);

  // Whether records are split over lines, so that little of what was read can be trusted.
  bool looks_wrapped() const;
  int64_t first_unfinished_line() const { return unfinished_.first; }

 private:
  void deliver_records(std::span<Record> records);
  void deliver_aside(const TextAside& aside);
  bool labels_are_processes() const;

  const ReadOptions& options_;
  RecordSink& sink_;
  FailureText failures_;
  int64_t next_line_ = 1;
  int64_t records_ = 0;
  int64_t markers_ = 0;
  int64_t last_time_ = 0;
  std::set<std::string, std::less<>> labels_;
  std::string growing_allocator_;
  bool region_comes_next_ = false;
  Tally damaged_;
  Tally unfinished_;
  int64_t last_unfinished_line_ = 0;
  Tally oversized_;
  Tally invalid_sizes_;
};

}  // namespace mlog
