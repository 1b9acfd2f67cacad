#include "formats/profile/profile_events.h"

#include <algorithm>

#include "xplane.pb.h"

namespace mlog {
namespace {

namespace xplane = ::memlog::tensorflow;

std::string_view name_in(const google::protobuf::Map<int64_t, xplane::XMetadata>& metadata, int64_t id) {
  const auto entry = metadata.find(id);
  if (entry == metadata.end()) return {};
  return entry->second.name();
}

int64_t number_of(const xplane::XStat& stat) {
  if (stat.value_case() == xplane::XStat::kUint64Value) return static_cast<int64_t>(stat.uint64_value());
  return stat.int64_value();
}

std::string_view text_of(const xplane::XStat& stat, const xplane::XPlane& plane) {
  if (stat.value_case() != xplane::XStat::kRefValue) return stat.str_value();
  return name_in(plane.stat_metadata(), static_cast<int64_t>(stat.ref_value()));
}

void take_memory_stat(std::string_view name, int64_t number, std::string_view text, ProfileEvent& event) {
  if (name == "allocator_name") event.allocator = text;
  if (name == "tf_op" && text != "(null)") event.op = text;
  if (name == "shape" && text.starts_with('[') && text.ends_with(']')) event.shape = text.substr(1, text.size() - 2);
  if (name == "data_type") event.dtype = {static_cast<int32_t>(number)};
  if (name == "addr") event.address = static_cast<uint64_t>(number);
  if (name == "requested_bytes") event.requested = number;
  if (name == "allocation_bytes") event.bytes = number;
  if (name == "bytes_allocated") event.in_use = number;
  if (name == "peak_bytes_in_use") event.peak = number;
}

ProfileEvent to_profile_event(const xplane::XPlane& plane, const xplane::XEvent& source) {
  ProfileEvent event;
  const std::string_view type = name_in(plane.event_metadata(), source.metadata_id());
  if (type == "MemoryAllocation") event.kind = ProfileEvent::Kind::kAllocation;
  if (type == "MemoryDeallocation") event.kind = ProfileEvent::Kind::kFree;
  // Devices repeat the host's steps, later.
  const bool may_be_step = event.kind == ProfileEvent::Kind::kOther && !plane.name().starts_with("/device:");
  for (const xplane::XStat& stat : source.stats()) {
    const std::string_view name = name_in(plane.stat_metadata(), stat.metadata_id());
    if (may_be_step && name == "step_num") {
      event.kind = ProfileEvent::Kind::kStep;
      event.step = number_of(stat);
    }
    if (!may_be_step && name == "id") event.step = number_of(stat);
    take_memory_stat(name, number_of(stat), text_of(stat, plane), event);
  }
  return event;
}

}  // namespace

std::vector<ProfileEvent> events_in_time_order(const xplane::XSpace& space) {
  std::vector<ProfileEvent> events;
  for (const xplane::XPlane& plane : space.planes()) {
    for (const xplane::XLine& line : plane.lines()) {
      for (const xplane::XEvent& source : line.events()) {
        ProfileEvent event = to_profile_event(plane, source);
        event.nanoseconds =
            static_cast<uint64_t>(line.timestamp_ns()) + static_cast<uint64_t>(source.offset_ps() / 1000);
        if (event.kind != ProfileEvent::Kind::kOther) events.push_back(event);
      }
    }
  }
  std::ranges::stable_sort(events, {}, &ProfileEvent::nanoseconds);
  return events;
}

}  // namespace mlog
