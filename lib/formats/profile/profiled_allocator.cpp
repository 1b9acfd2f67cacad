#include "formats/profile/profiled_allocator.h"

#include <algorithm>

#include "base/text.h"
#include "tf/kernels.h"

namespace mlog {

bool ProfiledAllocator::can_hold(const ProfileEvent& event) const {
  return is_valid_size(event.requested) && is_valid_size(event.bytes) && is_valid_size(event.peak) &&
         is_valid_size(event.in_use.value_or(0)) && is_valid_size(live_bytes_ + event.bytes);
}

void ProfiledAllocator::add(const ProfileEvent& event) {
  const bool is_allocation = event.kind == ProfileEvent::Kind::kAllocation;
  common_fields_ = {.time_micros = event.micros(), .allocator = event.allocator};
  if (last_id_ == 0 && !is_allocation && event.in_use) resize_earlier_memory(*event.in_use + event.bytes);
  if (const auto buffer = live_.find(event.address); buffer != live_.end()) {
    deliver_free(buffer->second.id);
    live_bytes_ -= buffer->second.bytes;
    live_.erase(buffer);
  }
  // The allocator's own total after each event keeps ours exact.
  if (event.in_use) {
    Bytes accounted_for = live_bytes_;
    if (is_allocation) accounted_for += event.bytes;
    resize_earlier_memory(*event.in_use - accounted_for);
  }
  if (is_allocation) deliver_allocation(event);
  if (event.peak > peak_) {
    peak_ = event.peak;
    Record record = new_record(RecordKind::kTracePeak);
    record.requested_bytes = peak_;
    sink_.on_record(record);
  }
}

Record ProfiledAllocator::new_record(RecordKind kind) const {
  Record record = common_fields_;
  record.kind = kind;
  return record;
}

void ProfiledAllocator::deliver_free(int64_t id) {
  Record record = new_record(RecordKind::kTensorDeallocation);
  record.allocation_id = id;
  sink_.on_record(record);
}

void ProfiledAllocator::deliver_allocation(const ProfileEvent& event) {
  std::vector<int64_t> shape;
  for (std::string_view text = event.shape.value_or(""); !text.empty();) {
    shape.push_back(parse_integer<int64_t>(trim(take_until(text, ','))).value_or(-1));
  }
  Record record = new_record(RecordKind::kTensorAllocation);
  record.has_shape = event.shape.has_value();
  record.shape = shape;
  record.dtype = event.dtype;
  record.step_id = event.step;
  if (record.step_id == kEagerStepId) record.step_id = kUnknownStepId;
  record.allocation_id = ++last_id_;
  record.requested_bytes = event.requested;
  record.allocated_bytes = event.bytes;
  record.address = event.address;
  record.name = event.op;
  if (record.name.empty()) record.name = "(no op)";
  sink_.on_record(record);
  live_[event.address] = {last_id_, event.bytes};
  live_bytes_ += event.bytes;
}

void ProfiledAllocator::resize_earlier_memory(Bytes bytes) {
  bytes = std::clamp<Bytes>(bytes, 0, kMaxBytes);
  if (bytes == earlier_.bytes) return;
  if (earlier_.bytes == 0) earlier_.id = ++last_id_;
  earlier_.bytes = bytes;
  if (bytes == 0) return deliver_free(earlier_.id);
  // Under the id that it already has, this only corrects its size.
  Record record = new_record(RecordKind::kTensorOutput);
  record.step_id = kUnknownStepId;
  record.allocation_id = earlier_.id;
  record.requested_bytes = bytes;
  record.name = "(allocated before the profile)";
  sink_.on_record(record);
}

}  // namespace mlog
