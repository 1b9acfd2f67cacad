#include "capture/output_relay.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "io/file_descriptor.h"
#include "read/text/line_prefix.h"
#include "read/text/trace_line.h"
#include "tf/logging.h"

namespace mlog {
namespace {

// Longer than any record. Binary output may never end a line.
constexpr size_t kLongestLine = 4 * kMiB;

// Where the logger's own text begins in a line whose message is at `message`.
size_t start_of_log_line(std::string_view line, size_t message) {
  const std::optional<LoggerPrefix> logger = find_logger_prefix(line.substr(0, message));
  // A launcher's label belongs to the line that it precedes.
  if (!logger || without_transport_prefix(line.substr(0, logger->start)).empty()) return 0;
  return logger->start;
}

}  // namespace

void OutputRelay::add(std::string_view bytes) {
  // A carriage return ends a line too: a progress bar may be a step marker, and may never print a line feed.
  size_t whole = 0;
  if (const size_t end = bytes.find_last_of("\r\n"); end != kNotFound) whole = pending_.size() + end + 1;
  pending_.append(bytes);
  if (pending_.size() - whole > kLongestLine) whole = pending_.size();
  if (whole == 0) return;

  std::string_view lines = std::string_view(pending_).substr(0, whole);
  on_lines_(lines);
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    lines.remove_prefix(line.size());
    relay(line);
  }
  pending_.erase(0, whole);
  write();
}

void OutputRelay::relay(std::string_view line) {
  const std::string_view wanted = line.substr(0, start_of_noise(line));
  outgoing_.append(wanted.substr(std::min(wanted.size(), shown_)));
  shown_ = 0;
}

size_t OutputRelay::start_of_noise(std::string_view line) const {
  if (const size_t marker = line.find(kRecordStart); marker != kNotFound) return start_of_log_line(line, marker);
  Record ignored;
  if (parse_trace_line(line, ignored) != TraceLine::kNone) return start_of_log_line(line, line.rfind(kBfcSourceFile));
  if (quiet_level_ <= 0 || !contains(line, ".cc:")) return kNotFound;
  const std::optional<LoggerPrefix> logger = find_logger_prefix(line);
  if (logger && is_hidden_at(quiet_level_, logger->severity)) return start_of_log_line(line, line.size());
  return kNotFound;
}

void OutputRelay::show_unfinished_line() {
  if (shown_ == pending_.size()) return;
  static const Pattern logger(
      R"((20\d\d-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d*)?(?:: [IWEF] .*|:? ?[IWEF]?)|[IWEF]\d{4} \d\d:.*|__LOG_MEMORY__.*)$)");
  const auto held = logger.groups<1>(std::string_view(pending_).substr(shown_));
  size_t end = pending_.size();
  if (held) end -= (*held)[0].size();
  outgoing_.append(pending_, shown_, end - shown_);
  shown_ = end;
  write();
}

void OutputRelay::finish() {
  if (pending_.empty()) return;
  on_lines_(pending_);
  relay(pending_);
  pending_.clear();
  write();
}

void OutputRelay::write() {
  if (write_fully(descriptor_, outgoing_) == EPIPE) reader_is_gone_ = true;
  outgoing_.clear();
}

}  // namespace mlog
