// The MemoryDump that TF_BFC_MEMORY_DUMP writes: the allocator's state at one failure.

#include <optional>
#include <utility>

#include "base/text.h"
#include "formats/failure/size_checks.h"
#include "formats/framing.h"
#include "formats/messages/message_parts.h"
#include "formats/messages/parsing.h"
#include "formats/readers.h"

namespace mlog {
namespace {

bool deliver_memory_dump(std::string_view serialized, RecordSink& sink) {
  pb::tensorflow::MemoryDump dump;
  if (!parse_within_limit(serialized, "a dump", dump)) return false;
  Failure failure = failure_from_dump(dump);
  if (dump.has_stats()) {
    failure.in_use = Figure{dump.stats().bytes_in_use()};
    failure.peak = Figure{dump.stats().peak_bytes_in_use()};
  }
  deliver_failure(std::move(failure), sink);
  return true;
}

}  // namespace

// The allocator's name, then a bin, a chunk or the statistics.
Likeness sniff_memory_dump(std::string_view head) {
  constexpr std::string_view kTagsAfterName = "\x12\x1a\x2a";
  if (!head.starts_with('\n')) return Likeness::kNo;
  const std::optional<NestedField> name = take_nested_field(head);
  if (!name || !name->whole || !looks_like_name(name->body) || head.empty()) return Likeness::kNo;
  if (!is_one_of(head[0], kTagsAfterName) || looks_like_text(head)) return Likeness::kNo;
  return Likeness::kCertain;
}

void read_memory_dump(ByteSource& source, const ReadOptions& /*options*/, RecordSink& sink) {
  read_whole_message(source, {"an allocator's dump", kMaxRecordBytes, deliver_memory_dump}, sink);
}

}  // namespace mlog
