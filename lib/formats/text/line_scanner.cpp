// Finds what each line of a block holds, however it was wrapped, labelled, or broken into by another thread.

#include <array>
#include <cstring>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "formats/json/json_logs.h"
#include "formats/messages/messages.h"
#include "formats/stream/wire_format.h"
#include "formats/text/text_cursor.h"
#include "formats/text/text_reader.h"
#include "tf/log_topics.h"
#include "tf/logging.h"

namespace mlog {
namespace {

// Several times faster than string_view::find on long lines.
size_t find_quickly(std::string_view text, std::string_view part) {
  if (text.empty()) return kNotFound;
  const void* found = ::memmem(text.data(), text.size(), part.data(), part.size());
  if (found == nullptr) return kNotFound;
  return static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

// The logger's prefix with no record after it: the line was cut or wrapped before the marker ended.
bool is_record_stump(std::string_view piece) {
  static const Pattern stump(R"(log_memory\.cc(:\d*\]? ?(_[_A-Z]*)?)?$)");
  return contains(piece, kRecordSourceFile) && stump.found_in(piece);
}

// absl cuts a message at 15,000 bytes. Only a step's record gets that long, with a handle that lists its feeds.
bool parse_step_cut_by_logger(std::string_view text, Record& record) {
  constexpr size_t kShortestCutMessage = 14'800;
  static const Pattern step(R"(^MemoryLogStep \{ (?:\S+ +)?step_id: (-?\d+) handle: ")");
  if (text.size() < kShortestCutMessage) return false;
  const auto id = step.groups<1>(text);
  if (id) record = {.kind = RecordKind::kStep, .step_id = parse_integer<int64_t>((*id)[0]).value_or(0)};
  return id.has_value();
}

// Web pages and chat programs turn spaces into no-break spaces, and a paste keeps them.
std::string_view with_plain_spaces(std::string_view line, Arena& arena) {
  static const Pattern no_break_space(R"(\x{A0})");
  return contains(line, "\xC2\xA0") ? arena.keep(no_break_space.replace_all(line, " ")) : line;
}

// IPython colours its tracebacks, and Python does from 3.13 on.
std::string_view without_colours(std::string_view line, Arena& arena) {
  static const Pattern escape_sequence(R"(\x1B\[[\d;?]*\C?)");
  return contains(line, "\x1B[") ? arena.keep(escape_sequence.replace_all(line, "")) : line;
}

// What follows `marker`, if that stands in this column.
std::optional<std::string_view> after_marker(std::string_view line, size_t column, std::string_view marker) {
  TextCursor text(line.substr(std::min(column, line.size())));
  if (!text.take(marker)) return std::nullopt;
  return text.rest();
}

// In the text that `convert` writes, lines with a time and lines without take turns.
std::optional<std::string_view> after_marker(std::string_view line, std::array<size_t, 2>& columns,
                                             std::string_view marker) {
  if (const std::optional<std::string_view> text = after_marker(line, columns[0], marker)) return text;
  std::swap(columns[0], columns[1]);
  return after_marker(line, columns[0], marker);
}

}  // namespace

// Without flatten, which in a unity build takes in the exact parsers too, a line takes a quarter longer. The two
// noinline functions keep all that is rare out of it.
[[gnu::flatten]] int64_t LineScanner::scan(std::string_view text) {
  const bool last_line_open = !text.empty() && !text.ends_with('\n');
  for (line_ = 0; !text.empty(); ++line_) {
    std::string_view line = take_until(text, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.starts_with(kByteOrderMark[0]) && line.starts_with(kByteOrderMark)) {
      line.remove_prefix(kByteOrderMark.size());
    }
    const bool selected = !options_.lines || options_.lines->found_in(line);
    if (!selected || !scan_by_column(line)) scan_line(line, selected);
  }
  if (last_line_open) return line_ - 1;
  return line_;
}

// Nearly every line of a large log is one record, with its marker in the same column as the last of its kind. This
// reads those without a search, and returns false for any other. With the search a line takes four times as long.
bool LineScanner::scan_by_column(std::string_view line) {
  Record& record = batch_.add_record();
  std::string_view prefix;
  bool is_read = false;
  bool is_chatter = false;
  bool is_own = false;
  if (std::optional<std::string_view> text = after_marker(line, record_column_, kRecordMarker)) {
    prefix = line.substr(0, record_column_);
    is_read = parse_exact_record(*text, record, batch_.arena);
    if (!is_read) {
      record = {};
      is_read = parse_text_record(*text, record, batch_.arena) == TextRecord::kParsed && text->empty();
    }
  } else if (const auto request = after_marker(line, trace_column_, kBfcSourceFile)) {
    prefix = line.substr(0, trace_column_);
    const TraceLine kind = parse_exact_trace(*request, record);
    is_read = kind != TraceLine::kNone;
    is_chatter = kind == TraceLine::kChatter;
  } else if (const auto own = after_marker(line, own_record_columns_, kOwnRecordMarker)) {
    prefix = line.substr(0, own_record_columns_[0]);
    is_read = parse_exact_own_record(*own, record);
    is_own = true;
  }
  const bool is_other_process = !is_own && is_read && process_label(prefix) != process_;
  // A step marker may stand before the logger's prefix, or before the agent's line.
  const bool may_have_marker = options_.step_marker && !prefix.empty() && !begins_with_logger_prefix(prefix);
  is_read = is_read && record.has_valid_sizes() && !is_other_process && !may_have_marker;
  if (!is_read || is_chatter) {
    batch_.records.pop_back();
    return is_read;
  }
  if (!is_own) record.thread = threads_.id_in(prefix);
  if (options_.timestamps) record.time_micros = clock_.time_in(prefix);
  record.take_fingerprints();
  return true;
}

[[gnu::noinline]] void LineScanner::scan_line(std::string_view line, bool selected) {
  if (line.size() > kMaxRecordBytes) return add_aside(TextAside::Kind::kDamaged);

  // JSON has no carriage return of its own, so one ends a line.
  while (line.starts_with('{') && contains(line, "\r")) scan_whole_line(take_until(line, '\r'), selected);
  scan_whole_line(line, selected);
}

void LineScanner::scan_whole_line(std::string_view line, bool selected) {
  if (is_json_record(line)) {
    if (!selected) return;
    std::optional<std::string> record = record_from_json(line);
    if (!record) record = record_from_json(with_plain_spaces(line, batch_.arena));
    scan_own_record(record, {});
  } else if (const std::optional<std::string> unwrapped = unwrap_json_line(line)) {
    // --lines may match the wrapper (a pod's name) or the line inside it.
    for (std::string_view output = batch_.arena.keep(*unwrapped); !output.empty();) {
      const std::string_view inner = take_until(output, '\n');
      if (selected || options_.lines->found_in(inner)) scan_unwrapped(inner);
    }
  } else if (selected) {
    scan_unwrapped(line);
  }
}

// A progress bar redraws itself after carriage returns, and any of its pieces may be followed by a message.
void LineScanner::scan_unwrapped(std::string_view line) {
  line = with_plain_spaces(line, batch_.arena);
  while (!line.empty()) scan_piece(take_until(line, '\r'));
}

void LineScanner::scan_piece(std::string_view piece) {
  const size_t marker = find_quickly(piece, kRecordMarker);
  if (const size_t own = find_quickly(piece.substr(0, marker), kOwnRecordMarker); own != kNotFound) {
    if (own != own_record_columns_[1]) own_record_columns_[0] = own;
    return scan_own_text(piece.substr(own + kOwnRecordMarker.size()), piece.substr(0, own));
  }
  if (marker != kNotFound) return scan_records(piece, marker);
  if (scan_trace(piece) || scan_kernel(piece)) return;
  if (is_record_stump(piece)) return add_aside(TextAside::Kind::kUnfinished);
  scan_output(piece);
  match_marker(piece);
}

void LineScanner::scan_output(std::string_view piece) {
  piece = without_colours(piece, batch_.arena);
  if (has_failure_landmark(piece)) {
    add_aside(TextAside::Kind::kFailureLine, piece);
    lines_near_failure_ = kLinesNearFailure;
  } else if (lines_near_failure_ > 0) {
    add_aside(TextAside::Kind::kNearFailureLine, piece);
    --lines_near_failure_;
  }
}

void LineScanner::scan_records(std::string_view piece, size_t marker) {
  record_column_ = marker;
  while (marker != kNotFound) {
    const std::string_view prefix = piece.substr(0, marker);
    piece.remove_prefix(marker + kRecordMarker.size());
    // A record that broke off must not swallow the one written after it.
    std::string_view text = piece.substr(0, find_quickly(piece, kRecordStart));
    const bool followed = text.size() < piece.size();
    Record record;
    TextRecord result = parse_text_record(text, record, batch_.arena);
    if (result == TextRecord::kUnfinished && !followed && parse_step_cut_by_logger(piece, record)) {
      result = TextRecord::kParsed;
      text = piece.substr(piece.size());
    }
    if (result == TextRecord::kParsed) {
      scan_prefix(prefix, record);
      add(record);
      piece.remove_prefix(static_cast<size_t>(text.data() - piece.data()));
      marker = find_quickly(piece, kRecordMarker);
    } else {
      add_fault(result, prefix, followed);
      marker = find_quickly(piece, kRecordStart);
    }
  }
}

void LineScanner::add_fault(TextRecord result, std::string_view prefix, bool followed) {
  if (result == TextRecord::kUnfinished && !followed) {
    add_aside(TextAside::Kind::kUnfinished);
  } else if (result != TextRecord::kNotARecord || contains(prefix, kRecordSourceFile)) {
    add_aside(TextAside::Kind::kDamaged);
  }
}

bool LineScanner::scan_trace(std::string_view piece) {
  Record record;
  const TraceLine kind = parse_trace_line(piece, record);
  if (kind == TraceLine::kNone) return false;
  const std::string_view prefix = piece.substr(0, piece.rfind(kBfcSourceFile));
  trace_column_ = prefix.size();
  scan_prefix(prefix, record);
  if (kind == TraceLine::kGrowth) add_aside(TextAside::Kind::kGrowth, record.allocator);
  if (kind == TraceLine::kRecord) {
    if (record.kind == RecordKind::kTraceRegion) add_aside(TextAside::Kind::kRegion);
    add(record);
  }
  return true;
}

bool LineScanner::scan_kernel(std::string_view piece) {
  Record record;
  const std::optional<std::string_view> prefix = parse_kernel_line(piece, record);
  if (!prefix) return false;
  scan_prefix(*prefix, record);
  // Without its thread, there is no telling which allocations are the kernel's.
  if (record.thread != 0) add(record);
  return true;
}

void LineScanner::scan_prefix(std::string_view prefix, Record& record) {
  if (const std::string_view label = process_label(prefix); label != process_) {
    process_ = label;
    add_aside(TextAside::Kind::kProcess, label);
  }
  if (options_.timestamps) record.time_micros = logged_time(prefix);
  record.thread = logged_thread(prefix);
  if (!options_.step_marker || begins_with_logger_prefix(prefix)) return;
  // Python writes a line and its end separately, and another thread's message can come between them.
  const std::optional<LoggerPrefix> logger = find_logger_prefix(prefix);
  if (logger) match_marker(prefix.substr(0, logger->start));
}

void LineScanner::scan_own_text(std::string_view text, std::string_view prefix) {
  // The agent's line may follow the job's own unfinished one.
  if (options_.step_marker && !contains(prefix, kRecordSourceFile)) match_marker(prefix);
  if (const std::optional<std::string> fact = parse_exact_fact(text))
    return add_aside(TextAside::Kind::kNotice, batch_.arena.keep(*fact));
  Record record;
  if (!parse_exact_own_record(text, record)) return scan_own_record(record_from_text_format(text), prefix);
  if (options_.timestamps) record.time_micros = logged_time(prefix);
  add(record);
}

void LineScanner::scan_own_record(const std::optional<std::string>& serialized, std::string_view prefix) {
  if (!serialized) return add_aside(TextAside::Kind::kUnfinished);
  const std::string_view bytes = batch_.arena.keep(*serialized);
  Record record;
  const Decoded kind = decode_envelope(bytes, record, batch_.arena);
  if (kind == Decoded::kNotice) return add_aside(TextAside::Kind::kNotice, bytes);
  if (kind != Decoded::kRecord) return add_aside(TextAside::Kind::kDamaged);
  if (options_.timestamps && record.time_micros == 0) record.time_micros = logged_time(prefix);
  add(record);
}

void LineScanner::match_marker(std::string_view output) {
  if (!options_.step_marker) return;
  const std::string_view printed = without_transport_prefix(output);
  if (printed.empty()) return;
  auto found = options_.step_marker->groups<1>(printed);
  // The pattern may spell out the prefix too.
  if (!found && printed.size() < output.size()) found = options_.step_marker->groups<1>(output);
  if (found) add_aside(TextAside::Kind::kMarker, (*found)[0]);
}

void LineScanner::add(Record record) {
  if (record.has_valid_sizes()) {
    record.take_fingerprints();
    batch_.records.push_back(record);
  } else {
    add_aside(TextAside::Kind::kInvalidSize);
  }
}

}  // namespace mlog
