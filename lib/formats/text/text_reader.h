// A job's stderr: records, trace lines and failures among any other output. Reading has two halves, so that most of it
// can run on many blocks at once. A LineScanner needs nothing but its own block; the TextSequencer then takes the
// batches in order.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "formats/failure/failure_text.h"
#include "formats/pipeline.h"
#include "formats/readers.h"
#include "formats/text/line_prefix.h"
#include "formats/text/record_lines.h"

namespace mlog {

// What a line holds, other than a record.
struct TextAside {
  enum class Kind : uint8_t {
    kMarker,           // text: what the first group captured.
    kFailureLine,      // text: the whole line.
    kNearFailureLine,  // text: a line in which the message of one may go on.
    kNotice,           // text: a serialized memlog.Record.
    kGrowth,           // text: the allocator of the next region.
    kRegion,           // The record that follows lacks its allocator.
    kProcess,          // text: the label on the records that follow.
    kDamaged,
    kUnfinished,
    kInvalidSize,
  };
  Kind kind;
  int64_t line;  // Within the block, from 0.
  std::string_view text;
};

using TextBatch = Batch<TextAside>;

class LineScanner {
 public:
  LineScanner(const ReadOptions& options, TextBatch& batch) : options_(options), batch_(batch) {}

  // Adds what the lines of `text` hold to the batch, and returns the number of line ends.
  int64_t scan(std::string_view text);

 private:
  void scan_line(std::string_view line, bool selected);
  void scan_whole_line(std::string_view line, bool selected);
  bool scan_by_column(std::string_view line);
  void scan_unwrapped(std::string_view line);
  void scan_piece(std::string_view piece);
  void scan_output(std::string_view piece);
  void scan_records(std::string_view piece, size_t marker);
  void add_fault(TextRecord result, std::string_view prefix, bool followed);
  bool scan_trace(std::string_view piece);
  bool scan_kernel(std::string_view piece);
  void scan_prefix(std::string_view prefix, Record& record);
  void scan_own_text(std::string_view text, std::string_view prefix);
  void scan_own_record(const std::optional<std::string>& serialized, std::string_view prefix);
  void match_marker(std::string_view output);
  void add(Record record);
  void add_aside(TextAside::Kind kind, std::string_view text = {}) { batch_.add_aside({kind, line_, text}); }

  const ReadOptions& options_;
  TextBatch& batch_;
  int64_t line_ = 0;
  // The block before may have ended in a failure's line. One more than wrapping needs shows that the output goes on.
  static constexpr size_t kLinesNearFailure = kLinesOfWrapping + 1;
  size_t lines_near_failure_ = kLinesNearFailure;
  // Where the marker stood in the last line of each kind. For the trace, that is the name of its source file.
  size_t record_column_ = 0;
  size_t trace_column_ = 0;
  std::array<size_t, 2> own_record_columns_{};
  LoggedClock clock_;
  LoggedThreads threads_;
  std::string_view process_;
};

// The part of reading text that needs file order: line numbers, failures, and the count of what was wrong.
class TextSequencer {
 public:
  TextSequencer(const ReadOptions& options, RecordSink& sink)
      : options_(options), sink_(sink), failures_(sink, options.is_of_running_job) {}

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
