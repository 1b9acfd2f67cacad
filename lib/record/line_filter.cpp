#include "record/line_filter.h"

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/bfc_dump.h"
#include "formats/messages/messages.h"
#include "formats/text/line_prefix.h"
#include "formats/text/record_lines.h"
#include "record/tap/message_gate.h"
#include "tf/logging.h"
#include "tf/refusal_judge.h"

namespace mlog {
namespace {

bool is_reassurance(std::string_view line) { return contains(line, "not a failure"); }

// The lines of a dump that have no prefix.
bool continues_dump(std::string_view line) {
  static const Pattern continuation(
      R"(^(If the cause is memory fragmentation|If this is caused by memory frag|Current allocation summary|\s*$)"
      R"(|(Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize|Reserved|PeakReserved|PeakAllocated|LargestFreeBlock):))");
  return continuation.found_in(without_transport_prefix(line));
}

bool tells_of_error(std::string_view line) {
  static const Pattern error("OOM when|RESOURCE_EXHAUSTED|Resource ?[Ee]xhausted|Out of memory|freed_by_count");
  return error.found_in(line);
}

// A launcher's label belongs to the line that it precedes. Anything else is the job's own unfinished line.
size_t with_label_before(std::string_view line, size_t start) {
  if (without_transport_prefix(line.substr(0, start)).empty()) return 0;
  return start;
}

// Where the logger's own text begins in a line whose message is at `message`.
size_t start_of_log_line(std::string_view line, size_t message) {
  if (begins_with_logger_prefix(line)) return 0;
  const std::optional<LoggerPrefix> logger = find_logger_prefix(line.substr(0, message));
  if (!logger) return 0;
  return with_label_before(line, logger->start);
}

// Nearly every line is, and must not cost a search.
bool is_plainly_a_record(std::string_view line) {
  const std::optional<LoggedLine> logged = split_logged_line(line);
  if (!logged || !begins_with_logger_prefix(line)) return false;
  const std::string_view message = logged->message;
  if (message.starts_with(kRecordStart)) return true;
  return (message.starts_with("AllocateRaw ") || message.starts_with("DeallocateRaw ")) &&
         logged->prefix.ends_with(kBfcSourceFile);
}

// Of a record, a line of the trace, or a place marker.
size_t start_of_record(std::string_view line) {
  if (is_plainly_a_record(line)) return 0;
  if (const size_t marker = line.find(kRecordStart); marker != kNotFound) return start_of_log_line(line, marker);
  if (const size_t marker = line.find(kOwnRecordMarker); marker != kNotFound) {
    if (contains(line.substr(0, marker), kRecordSourceFile)) return start_of_log_line(line, marker);
    return with_label_before(line, marker);
  }
  Record ignored;
  if (parse_trace_line(line, ignored) != TraceLine::kNone) return start_of_log_line(line, line.rfind(kBfcSourceFile));
  return kNotFound;
}

std::string_view between(std::string_view line, size_t start, size_t end) {
  line = line.substr(0, end);
  return line.substr(std::min(start, line.size()));
}

}  // namespace

bool DumpGate::is_part_of_dump(std::string_view line, std::string& outgoing) {
  if (!contains(line, kBfcSourceFile)) return in_dump_ && continues_dump(line);
  if (contains(line, "freed_by_count")) return false;
  if (parse_dump_header(line)) {
    if (reassurances_ < kMostReassurances) release(outgoing);
    held_.clear();
    in_dump_ = true;
  }
  if (!in_dump_) return false;
  if (const std::optional<LoggerPrefix> logger = find_logger_prefix(line)) severity_ = logger->severity;
  if (parse_usage_bar(line)) in_dump_ = false;
  return true;
}

void DumpGate::on_other_line(std::string_view line, std::string& outgoing) {
  if (is_reassurance(line) && contains(line, kBfcSourceFile)) {
    ++reassurances_;
    held_.clear();
    return;
  }
  if (held_.empty()) return;
  // As long as the allocator still reassures, a dump without that is a failure's.
  const bool lacks_reassurance = !in_dump_ && reassurances_ < kMostReassurances;
  if (lacks_reassurance || tells_of_error(line)) release(outgoing);
}

void DumpGate::finish(bool job_failed, std::string& outgoing) {
  if (job_failed || reassurances_ < kMostReassurances) release(outgoing);
}

void DumpGate::release(std::string& outgoing) {
  outgoing.append(held_);
  held_.clear();
}

void LineFilter::add(std::string_view line, size_t shown, std::string& outgoing) {
  if (const size_t record = start_of_record(line); record != kNotFound) {
    outgoing.append(between(line, shown, record));
    return;
  }
  if (trace_is_on_ && dumps_.is_part_of_dump(line, outgoing)) {
    const size_t dump = std::max(shown, start_of_log_line(line, line.size()));
    outgoing.append(between(line, shown, dump));
    if (!is_hidden_at(settings_.quiet_level, dumps_.severity())) dumps_.hold(as_unrecorded(line.substr(dump)));
    return;
  }
  dumps_.on_other_line(line, outgoing);
  outgoing.append(as_unrecorded(between(line, shown, start_of_hidden_message(line))));
}

size_t LineFilter::start_of_hidden_message(std::string_view line) {
  if (std::exchange(after_hidden_message_, false) && continues_a_message(without_transport_prefix(line))) {
    after_hidden_message_ = true;
    return 0;
  }
  // absl prints this before its first message.
  if (settings_.quiet_level > 0 && line.starts_with(kAbslNotice)) return 0;
  if (!contains(line, ".cc:") && !contains(line, ".h:")) return kNotFound;
  const std::optional<LoggerPrefix> logger = find_logger_prefix(line);
  if (!logger) return kNotFound;
  const LogMessage message(line.substr(logger->start));
  const bool is_chatter = trace_is_on_ && topic_of(message.file, logger->severity, message.text) != kOtherTopic;
  if (!is_chatter && !is_hidden_at(settings_.quiet_level, logger->severity)) return kNotFound;
  after_hidden_message_ = true;
  return start_of_log_line(line, line.size());
}

std::string LineFilter::as_unrecorded(std::string_view text) const {
  static const Pattern thread_id(R"(\d\d:\d\d:\d\d\.\d{6}: [IWEF]( +\d+) \S+:\d+\] )");
  std::string shown(text);
  if (settings_.thread_ids) return shown;
  if (const auto found = thread_id.groups<1>(text)) {
    shown.erase(static_cast<size_t>((*found)[0].data() - text.data()), (*found)[0].size());
  }
  return shown;
}

size_t LineFilter::start_of_possible_noise(std::string_view unfinished) {
  static const Pattern logger(
      R"((20\d\d-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d*)?(?:: [IWEF] .*|:? ?[IWEF]?)|[IWEF]\d{4} \d\d:.*)"
      R"(|__LOG_MEMORY__.*|__MEMLOG_RECORD__.*)$)");
  const auto found = logger.groups<1>(unfinished);
  if (!found) return unfinished.size();
  return unfinished.size() - (*found)[0].size();
}

}  // namespace mlog
