#include "read/profile_events.h"

#include <algorithm>
#include <map>
#include <vector>

#include "base/hash_map.h"
#include "base/text.h"
#include "read/tally.h"
#include "xplane.pb.h"

namespace mlog {
namespace {

namespace tf = ::memlog::tensorflow;

constexpr std::string_view kNoOp = "(no op)";
constexpr std::string_view kBeforeProfile = "(allocated before the profile)";

struct ProfileEvent {
  enum class Kind : uint8_t { kOther, kStep, kAllocation, kFree };
  Kind kind = Kind::kOther;
  uint64_t nanoseconds = 0;
  int64_t step = 0;  // The step's number, or the id of the call that allocated.
  std::string_view allocator;
  std::string_view op;
  std::optional<std::string_view> shape;
  Dtype dtype = Dtype::kUnknown;
  uint64_t address = 0;
  Bytes requested = 0;
  Bytes bytes = 0;
  std::optional<Bytes> in_use;
  Bytes peak = 0;
};

std::string_view name_in(const google::protobuf::Map<int64_t, tf::XMetadata>& metadata, int64_t id) {
  const auto entry = metadata.find(id);
  return entry == metadata.end() ? std::string_view() : entry->second.name();
}

void take_memory_stat(std::string_view name, int64_t number, std::string_view text, ProfileEvent& event) {
  if (name == "allocator_name") event.allocator = text;
  if (name == "tf_op" && text != "(null)") event.op = text;
  if (name == "shape" && text.starts_with('[') && text.ends_with(']')) event.shape = text.substr(1, text.size() - 2);
  if (name == "data_type") event.dtype = Dtype{static_cast<int32_t>(number)};
  if (name == "addr") event.address = static_cast<uint64_t>(number);
  if (name == "requested_bytes") event.requested = number;
  if (name == "allocation_bytes") event.bytes = number;
  if (name == "bytes_allocated") event.in_use = number;
  if (name == "peak_bytes_in_use") event.peak = number;
}

ProfileEvent describe(const tf::XPlane& plane, const tf::XEvent& source) {
  using enum ProfileEvent::Kind;
  ProfileEvent event;
  const std::string_view type = name_in(plane.event_metadata(), source.metadata_id());
  if (type == "MemoryAllocation") event.kind = kAllocation;
  if (type == "MemoryDeallocation") event.kind = kFree;
  // Devices repeat the host's steps, later.
  const bool may_be_step = event.kind == kOther && !plane.name().starts_with("/device:");
  for (const tf::XStat& stat : source.stats()) {
    const std::string_view name = name_in(plane.stat_metadata(), stat.metadata_id());
    const int64_t number = stat.has_uint64_value() ? static_cast<int64_t>(stat.uint64_value()) : stat.int64_value();
    const std::string_view text = stat.has_ref_value()
                                      ? name_in(plane.stat_metadata(), static_cast<int64_t>(stat.ref_value()))
                                      : std::string_view(stat.str_value());
    if (may_be_step && name == "step_num") event.kind = kStep;
    if (name == (may_be_step ? "step_num" : "id")) event.step = number;
    take_memory_stat(name, number, text, event);
  }
  return event;
}

std::vector<ProfileEvent> events_in_time_order(const tf::XSpace& space) {
  std::vector<ProfileEvent> events;
  for (const tf::XPlane& plane : space.planes()) {
    for (const tf::XLine& line : plane.lines()) {
      for (const tf::XEvent& source : line.events()) {
        ProfileEvent event = describe(plane, source);
        event.nanoseconds =
            static_cast<uint64_t>(line.timestamp_ns()) + static_cast<uint64_t>(source.offset_ps() / 1000);
        if (event.kind != ProfileEvent::Kind::kOther) events.push_back(event);
      }
    }
  }
  std::ranges::stable_sort(events, {}, &ProfileEvent::nanoseconds);
  return events;
}

// One allocator's events. They have addresses and no ids, so ids are counted out here. Memory that was in use
// before the profile began is one inferred buffer, which shrinks as its parts are freed.
class AllocatorEvents {
 public:
  explicit AllocatorEvents(RecordSink& sink) : sink_(sink) {}

  void add(const ProfileEvent& event) {
    const bool allocation = event.kind == ProfileEvent::Kind::kAllocation;
    base_ = {.time_micros = static_cast<int64_t>(event.nanoseconds / 1000), .allocator = event.allocator};
    if (last_id_ == 0 && !allocation && event.in_use) resize_earlier_memory(*event.in_use + event.bytes);
    if (const auto buffer = live_.find(event.address); buffer != live_.end()) {
      deliver_free(buffer->second.id);
      live_bytes_ -= buffer->second.bytes;
      live_.erase(buffer);
    }
    // The allocator's own total after each event keeps ours exact.
    if (event.in_use) resize_earlier_memory(*event.in_use - live_bytes_ - (allocation ? event.bytes : 0));
    if (allocation) deliver_allocation(event);
    if (event.peak > peak_) {
      Record record = of_kind(RecordKind::kTracePeak);
      record.requested_bytes = peak_ = event.peak;
      sink_.on_record(record);
    }
  }

  bool can_hold(const ProfileEvent& event) const {
    return is_valid_size(event.requested) && is_valid_size(event.bytes) && is_valid_size(event.peak) &&
           is_valid_size(event.in_use.value_or(0)) && is_valid_size(live_bytes_ + event.bytes);
  }

 private:
  struct Live {
    int64_t id = 0;
    Bytes bytes = 0;
  };

  Record of_kind(RecordKind kind) const {
    Record record = base_;
    record.kind = kind;
    return record;
  }

  void deliver_free(int64_t id) {
    Record record = of_kind(RecordKind::kTensorDeallocation);
    record.allocation_id = id;
    sink_.on_record(record);
  }

  void deliver_allocation(const ProfileEvent& event) {
    std::vector<int64_t> shape;
    for (std::string_view text = event.shape.value_or(""); !text.empty();) {
      shape.push_back(parse_integer<int64_t>(trim(take_until(text, ','))).value_or(-1));
    }
    Record record = of_kind(RecordKind::kTensorAllocation);
    record.has_shape = event.shape.has_value();
    record.shape = shape;
    record.dtype = event.dtype;
    record.step_id = event.step == 0 ? kUnknownStepId : event.step;
    record.allocation_id = ++last_id_;
    record.requested_bytes = event.requested;
    record.allocated_bytes = event.bytes;
    record.address = event.address;
    record.name = event.op.empty() ? kNoOp : event.op;
    sink_.on_record(record);
    live_[event.address] = {last_id_, event.bytes};
    live_bytes_ += event.bytes;
  }

  void resize_earlier_memory(Bytes bytes) {
    bytes = std::clamp<Bytes>(bytes, 0, kMaxBytes);
    if (bytes == earlier_.bytes) return;
    if (earlier_.bytes > 0) deliver_free(earlier_.id);
    earlier_ = {bytes > 0 ? ++last_id_ : 0, bytes};
    if (bytes == 0) return;
    Record record = of_kind(RecordKind::kTensorOutput);
    record.step_id = kUnknownStepId;
    record.allocation_id = earlier_.id;
    record.requested_bytes = bytes;
    record.name = kBeforeProfile;
    sink_.on_record(record);
  }

  RecordSink& sink_;
  Record base_;
  IntegerMap<uint64_t, Live> live_;
  Bytes live_bytes_ = 0;
  Live earlier_;
  Bytes peak_ = 0;
  int64_t last_id_ = 0;
};

}  // namespace

bool deliver_profile_events(std::string_view space, RecordSink& sink) {
  google::protobuf::Arena arena;
  auto* message = static_cast<tf::XSpace*>(tf::XSpace::default_instance().New(&arena));
  if (!message->ParseFromArray(space.data(), static_cast<int>(space.size()))) return false;
  std::map<std::string_view, AllocatorEvents> allocators;
  Tally invalid_sizes;
  int64_t position = 0;
  for (const ProfileEvent& event : events_in_time_order(*message)) {
    ++position;
    if (event.kind == ProfileEvent::Kind::kStep) {
      sink.on_record({.kind = RecordKind::kStepBoundary,
                      .numbered = true,
                      .step_id = event.step,
                      .time_micros = static_cast<int64_t>(event.nanoseconds / 1000)});
      continue;
    }
    AllocatorEvents& allocator = allocators.try_emplace(event.allocator, sink).first->second;
    if (allocator.can_hold(event)) {
      allocator.add(event);
    } else {
      invalid_sizes.add(position);
    }
  }
  invalid_sizes.report(sink, DefectKind::kInvalidSizes, "event", "skipped for a negative or absurd size", "event");
  return true;
}

}  // namespace mlog
