#include "view/timeline_view.h"

#include <algorithm>
#include <array>

namespace mlog {

std::vector<RowStream::StreamColumn> TimelineWriter::columns(const Run& run) {
  constexpr size_t kSizeWidth = 8;
  size_t allocator_width = 1;
  for (const AllocatorId id : run.allocators)
    allocator_width = std::max(allocator_width, display_width((*run.names)[id]));
  const size_t step_width = run.steps.list.empty() ? 1 : std::to_string(run.steps.list.back().number).size();
  return {{{"event", "EVENT"}, false, std::string_view("allocate").size()},
          {{"step", "STEP"}, true, step_width},
          {{"allocator", run.allocators.size() > 1 ? "ALLOCATOR" : ""}, false, allocator_width},
          {{"bytes", "SIZE"}, true, kSizeWidth},
          {{"live_bytes", "LIVE"}, true, kSizeWidth},
          {{"kernel", "KERNEL"}},
          {{"allocation_id", ""}},
          {{"inferred", ""}}};
}

void TimelineWriter::on_allocate(const Buffer& buffer, const Moment& moment) {
  add(true, buffer, buffer.owner, moment.live_bytes);
}

void TimelineWriter::on_free(const Buffer& buffer, const Moment& moment) {
  add(false, buffer, moment.span, moment.live_bytes);
}

// Told as a free and an allocation, so that the running total follows from the rows.
void TimelineWriter::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  if (before.bytes == after.bytes) return;
  add(false, before, moment.span, moment.live_bytes - after.bytes);
  add(true, after, moment.span, moment.live_bytes);
}

void TimelineWriter::add(bool allocation, const Buffer& buffer, SpanIndex span, Bytes live_bytes) {
  if (buffer.bytes < limits_.min_bytes || written_ == limits_.events || !selection_.has_allocator(buffer.allocator) ||
      !selection_.has_kernel(buffer.kernel) || !selection_.has_span(span)) {
    return;
  }
  ++written_;
  const Names& names = *run_.names;
  rows_.add(std::array<Value, 8>{std::string(allocation ? "allocate" : "free"),
                                 maybe<int64_t>(run_.steps.number_at(span)), names[buffer.allocator],
                                 Size{buffer.bytes}, Size{live_bytes}, names[buffer.kernel],
                                 Id{std::to_string(buffer.id)}, buffer.origin == Origin::kInferred});
}

}  // namespace mlog
