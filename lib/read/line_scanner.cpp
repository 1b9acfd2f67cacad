#include "read/line_scanner.h"

#include <cstring>

#include "base/text.h"
#include "read/dump_text.h"
#include "read/json_line.h"
#include "read/line_prefix.h"
#include "read/messages.h"
#include "read/text_cursor.h"
#include "read/text_record.h"
#include "read/trace_line.h"
#include "read/wire_decoder.h"

namespace mlog {
namespace {

using Aside = TextAside::Kind;

constexpr size_t kNowhere = std::string_view::npos;

size_t find(std::string_view text, std::string_view part) {
  const void* found = text.empty() ? nullptr : ::memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? kNowhere : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

// A line of `memlog convert --to jsonl`.
bool is_json_record(std::string_view line) {
  static const Pattern first_key(
      R"(^\{\s*"((tensor|raw)_(allocation|deallocation)|tensor_output|step(_boundary)?|trace|defect)"
      R"re(|failure|failed_tensor|harmless_warning|capture_(start|end))":\s*\{|^\{"time_micros":)re");
  return line.starts_with('{') && first_key.found_in(line);
}

// The logger's prefix with no record after it: the line was cut or wrapped before the marker ended.
bool is_record_stump(std::string_view piece) {
  static const Pattern stump(R"(log_memory\.cc(:\d*\]? ?(_[_A-Z]*)?)?$)");
  return contains(piece, "log_memory.cc") && stump.found_in(piece);
}

}  // namespace

int64_t LineScanner::scan(std::string_view text) {
  const bool last_line_ended = text.empty() || text.ends_with('\n');
  for (line_ = 0; !text.empty(); ++line_) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.starts_with(kByteOrderMark[0]) && line.starts_with(kByteOrderMark))
      line.remove_prefix(kByteOrderMark.size());
    const bool selected = !options_.lines || options_.lines->found_in(line);
    if (!selected || !scan_usual_record(line)) scan_line(line, selected);
  }
  return last_line_ended ? line_ : line_ - 1;
}

// Nearly every line is one record, with its marker in the same column as on the line before.
bool LineScanner::scan_usual_record(std::string_view line) {
  if (line.size() <= marker_column_) return false;
  TextCursor cursor(line.substr(marker_column_));
  if (!cursor.take("__LOG_MEMORY__ ")) return false;
  const std::string_view prefix = line.substr(0, marker_column_);
  const std::string_view label = process_label(prefix);
  if ((!(label.empty() && process_.empty()) && label != process_) ||
      (options_.step_marker && !begins_with_logger_prefix(prefix)))
    return false;
  std::string_view rest = cursor.rest();
  Record& record = batch_.add_record();
  if (parse_text_record(rest, record, batch_.arena) != TextRecord::kParsed || !rest.empty() ||
      !record.has_valid_sizes()) {
    batch_.records.pop_back();
    return false;
  }
  if (options_.timestamps) record.time_micros = logged_time(prefix);
  return true;
}

void LineScanner::scan_line(std::string_view line, bool selected) {
  if (line.size() > kMaxRecordBytes) return add_aside(Aside::kDamaged);

  if (is_json_record(line)) {
    if (selected) scan_own_record(record_from_json(line), {});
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
  while (!line.empty()) scan_piece(take_until(line, '\r'));
}

void LineScanner::scan_piece(std::string_view piece) {
  const size_t marker = find(piece, kRecordMarker);
  if (const size_t own = find(piece.substr(0, marker), kOwnRecordMarker); own != kNowhere) {
    return scan_own_record(record_from_text_format(piece.substr(own + kOwnRecordMarker.size())), piece.substr(0, own));
  }
  if (marker != kNowhere) return scan_records(piece, marker);
  if (scan_trace(piece)) return;
  if (is_record_stump(piece)) return add_aside(Aside::kUnfinished);
  if (may_belong_to_dump(piece)) add_aside(Aside::kDumpLine, piece);
  match_marker(piece);
}

void LineScanner::scan_records(std::string_view piece, size_t marker) {
  marker_column_ = marker;
  while (marker != kNowhere) {
    const std::string_view prefix = piece.substr(0, marker);
    piece.remove_prefix(marker + kRecordMarker.size());
    // A record that broke off must not swallow the one written after it.
    std::string_view text = piece.substr(0, find(piece, kRecordStart));
    const bool followed = text.size() < piece.size();
    Record record;
    const TextRecord result = parse_text_record(text, record, batch_.arena);
    if (result == TextRecord::kNotARecord) {
      if (contains(prefix, "log_memory.cc")) add_aside(Aside::kDamaged);
    } else if (result == TextRecord::kParsed) {
      scan_prefix(prefix, record);
      add(record);
      piece.remove_prefix(static_cast<size_t>(text.data() - piece.data()));

    } else {
      add_aside(result == TextRecord::kUnfinished && !followed ? Aside::kUnfinished : Aside::kDamaged);
    }
    marker = find(piece, result == TextRecord::kParsed ? kRecordMarker : kRecordStart);
  }
}

bool LineScanner::scan_trace(std::string_view piece) {
  Record record;
  const TraceLine kind = parse_trace_line(piece, record);
  if (kind == TraceLine::kNone) return false;
  scan_prefix(piece.substr(0, piece.rfind("bfc_allocator.cc")), record);
  if (kind == TraceLine::kGrowth) add_aside(Aside::kGrowth, record.allocator);
  if (kind == TraceLine::kRecord) {
    if (record.kind == RecordKind::kTraceRegion) add_aside(Aside::kRegion);
    add(record);
  }
  return true;
}

void LineScanner::scan_prefix(std::string_view prefix, Record& record) {
  if (const std::string_view label = process_label(prefix); label != process_) {
    process_ = label;
    add_aside(Aside::kProcess, label);
  }
  if (options_.timestamps) record.time_micros = logged_time(prefix);
  if (!options_.step_marker || begins_with_logger_prefix(prefix)) return;
  // Python writes a line and its end separately, and another thread's message can come between them.
  const std::optional<LoggerPrefix> logger = find_logger_prefix(prefix);
  if (logger) match_marker(prefix.substr(0, logger->start));
}

void LineScanner::scan_own_record(const std::optional<std::string>& serialized, std::string_view prefix) {
  if (!serialized) return add_aside(Aside::kUnfinished);
  const std::string_view bytes = batch_.arena.keep(*serialized);
  Record record;
  const Decoded kind = decode_envelope(bytes, record, batch_.arena);
  if (kind != Decoded::kRecord) return add_aside(kind == Decoded::kNotice ? Aside::kNotice : Aside::kDamaged, bytes);
  if (record.time_micros == 0) record.time_micros = logged_time(prefix);
  add(record);
}

void LineScanner::match_marker(std::string_view output) {
  if (!options_.step_marker) return;
  const std::string_view printed = without_transport_prefix(output);
  if (printed.empty()) return;
  auto found = options_.step_marker->groups<1>(printed);
  // The pattern may spell out the prefix too.
  if (!found && printed.size() < output.size()) found = options_.step_marker->groups<1>(output);
  if (found) add_aside(Aside::kMarker, (*found)[0]);
}

void LineScanner::add(const Record& record) {
  if (record.has_valid_sizes()) {
    batch_.records.push_back(record);
  } else {
    add_aside(Aside::kInvalidSize);
  }
}

}  // namespace mlog
