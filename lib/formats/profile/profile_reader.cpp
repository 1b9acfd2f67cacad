#include "formats/profile/profile_reader.h"

#include <map>

#include "formats/framing.h"
#include "formats/profile/profile_events.h"
#include "formats/profile/profiled_allocator.h"
#include "formats/tally.h"
#include "formats/whole_message.h"
#include "xplane.pb.h"

namespace mlog {
namespace {

bool deliver_profile(std::string_view serialized, RecordSink& sink) {
  using ::memlog::tensorflow::XSpace;
  google::protobuf::Arena arena;
  auto* space = static_cast<XSpace*>(XSpace::default_instance().New(&arena));
  if (!space->ParseFromArray(serialized.data(), static_cast<int>(serialized.size()))) return false;

  std::map<std::string_view, ProfiledAllocator> allocators;
  Tally invalid_sizes;
  int64_t position = 0;
  for (const ProfileEvent& event : events_in_time_order(*space)) {
    ++position;
    if (event.kind == ProfileEvent::Kind::kStep) {
      sink.on_record(
          {.kind = RecordKind::kStepBoundary, .numbered = true, .step_id = event.step, .time_micros = event.micros()});
      continue;
    }
    ProfiledAllocator& allocator = allocators.try_emplace(event.allocator, sink).first->second;
    if (allocator.can_hold(event)) {
      allocator.add(event);
    } else {
      invalid_sizes.add(position);
    }
  }
  invalid_sizes.report(sink, DefectKind::kInvalidSizes, "event", "skipped for a negative or absurd size", "event");
  return true;
}

}  // namespace

// A plane, which begins with its id and name.
Likeness sniff_profile(std::string_view head) {
  constexpr uint32_t kPlaneName = 2;
  if (!head.starts_with('\n') || looks_like_text(head)) return Likeness::kNo;
  std::optional<NestedField> plane = take_nested_field(head);
  if (!plane) return Likeness::kNo;
  const std::optional<NestedField> name = take_nested_field(plane->body);
  if (!name || name->number != kPlaneName || !name->whole || !looks_like_name(name->body)) return Likeness::kNo;
  if (name->body.starts_with('/') || name->body == "Task Environment" || name->body == "Host CPUs") {
    return Likeness::kCertain;
  }
  return Likeness::kNo;
}

void read_profile(ByteSource& source, const ReadOptions& /*options*/, RecordSink& sink) {
  // libprotobuf's own limit is 2 GiB.
  constexpr size_t kMaxProfileBytes = 2047 * kMiB;
  read_whole_message(source, {"a profile", kMaxProfileBytes, deliver_profile}, sink);
}

}  // namespace mlog
