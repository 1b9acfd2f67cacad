// The part of reading text that needs no state, and so runs on many blocks at once.
#pragma once

#include <optional>
#include <string_view>

#include "formats/batch.h"
#include "formats/failure/pasted_lines.h"
#include "formats/read_options.h"
#include "formats/text/line_prefix.h"
#include "formats/text/text_record.h"
#include "formats/text/usual_lines.h"

namespace mlog {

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
  bool scan_usual_line(std::string_view line);
  bool needs_closer_look(const UsualLines::Line& line) const;
  void scan_unwrapped(std::string_view line);
  void scan_piece(std::string_view piece);
  void scan_output(std::string_view piece);
  void scan_records(std::string_view piece, size_t marker);
  void add_fault(TextRecord result, std::string_view prefix, bool followed);
  bool scan_trace(std::string_view piece);
  bool scan_kernel(std::string_view piece);
  void scan_prefix(std::string_view prefix, Record& record);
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
  UsualLines usual_lines_;
  LoggedClock clock_;
  std::string_view process_;
};

}  // namespace mlog
