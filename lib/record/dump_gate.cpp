#include "record/dump_gate.h"

#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/bfc_lines.h"
#include "formats/text/line_prefix.h"
#include "tf/failure_log.h"
#include "tf/logging.h"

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

}  // namespace mlog
