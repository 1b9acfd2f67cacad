#include "view/timeline_view.h"

#include <algorithm>
#include <array>

#include "base/unicode.h"
#include "view/answer.h"
#include "view/buffer_columns.h"

namespace mlog {
namespace {

constexpr std::string_view kAllocateEvent = "allocate";
constexpr std::string_view kFreeEvent = "free";

std::vector<RowStream::StreamColumn> timeline_columns(const Names& names, const Steps& steps,
                                                      const Accounts& accounts) {
  constexpr size_t kSizeWidth = 8;
  size_t allocator_width = 1;
  for (const AllocatorId id : accounts.reported) allocator_width = std::max(allocator_width, display_width(names[id]));
  size_t step_width = 1;
  if (!steps.list.empty()) step_width = std::to_string(steps.list.back().number).size();
  return {{{"event", "EVENT"}, false, kAllocateEvent.size()},
          {{"step", "STEP"}, true, step_width},
          {{"allocator", allocator_heading(accounts)}, false, allocator_width},
          {{"bytes", "SIZE"}, true, kSizeWidth},
          {{"live_bytes", "LIVE"}, true, kSizeWidth},
          {{"kernel", "KERNEL"}},
          {{"allocation_id", ""}},
          {{"inferred", ""}}};
}

}  // namespace

TimelineWriter::TimelineWriter(const ReplayedLog& log, const Selection& selection, Limits limits, OutputFormat format,
                               const Screen& screen, Output& output)
    : names_(log.names()),
      steps_(log.run.steps),
      selection_(selection),
      limits_(limits),
      rows_(json_of({}, warnings_about(log.run.warnings, selection)), "events",
            timeline_columns(names_, steps_, log.run.accounts), format, screen, output) {}

void TimelineWriter::on_allocate(const Buffer& buffer, const Moment& moment) {
  add(kAllocateEvent, buffer, buffer.owner, moment.live_bytes);
}

void TimelineWriter::on_free(const Buffer& buffer, const Moment& moment) {
  add(kFreeEvent, buffer, moment.span, moment.live_bytes);
}

// Told as a free and an allocation, so that the running total follows from the rows.
void TimelineWriter::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  if (before.bytes == after.bytes) return;
  add(kFreeEvent, before, moment.span, moment.live_bytes - after.bytes);
  add(kAllocateEvent, after, moment.span, moment.live_bytes);
}

void TimelineWriter::add(std::string_view event, const Buffer& buffer, SpanIndex span, Bytes live_bytes) {
  if (limits_.events > 0 && written_ == limits_.events) return;
  if (buffer.bytes < limits_.min_bytes || !selection_.has_allocator(buffer.allocator) ||
      !selection_.has_kernel(buffer.kernel) || !selection_.has_span(span)) {
    return;
  }
  ++written_;
  rows_.add(std::array<Value, 8>{std::string(event), maybe<int64_t>(steps_.number_at(span)), names_[buffer.allocator],
                                 Size{buffer.bytes}, Size{live_bytes}, names_[buffer.kernel], id_value(buffer.id),
                                 buffer.origin == Origin::kInferred});
}

}  // namespace mlog
