// The profiler's *.xplane.pb, whose memory events and steps are restated as records.

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "base/text.h"
#include "formats/framing.h"
#include "formats/limits.h"
#include "formats/profile/xspace.h"
#include "formats/readers.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

bool is_of_same_kernel(const ProfileEvent& a, const ProfileEvent& b) { return a.op == b.op && a.step == b.step; }

// Marks the buffers that are freed by the kernel that made them. On a GPU such a free names the kernel. On a CPU it
// names none, so there a temporary must go before its thread has allocated for another kernel.
void mark_scratch(std::vector<ProfileEvent>& events) {
  std::map<std::pair<std::string_view, uint64_t>, ProfileEvent*> live;
  std::map<size_t, const ProfileEvent*> latest_allocation;
  for (ProfileEvent& event : events) {
    if (event.kind == ProfileEvent::Kind::kAllocation) {
      live[{event.allocator, event.address}] = &event;
      latest_allocation[event.thread] = &event;
    } else if (event.kind == ProfileEvent::Kind::kFree) {
      const auto freed = live.extract({event.allocator, event.address});
      if (freed.empty()) continue;
      ProfileEvent& made = *freed.mapped();
      made.is_scratch = event.op.empty() ? made.is_temporary && made.thread == event.thread &&
                                               is_of_same_kernel(made, *latest_allocation.at(made.thread))
                                         : is_of_same_kernel(made, event);
    }
  }
}

// Turns one allocator's events into records. They have addresses and no ids, so ids are counted out here. Memory
// that was in use before the profile began is one inferred buffer, which shrinks as its parts are freed.
class ProfiledAllocator {
 public:
  explicit ProfiledAllocator(RecordSink& sink) : sink_(sink) {}

  bool can_hold(const ProfileEvent& event) const {
    return is_valid_size(event.requested) && is_valid_size(event.bytes) && is_valid_size(event.peak) &&
           is_valid_size(event.in_use.value_or(0)) && is_valid_size(live_bytes_ + event.bytes);
  }

  // What was in use before its first event was so before the first step.
  void begin(const ProfileEvent& first, int64_t start_micros) {
    common_fields_ = {.time_micros = start_micros, .allocator = first.allocator};
    const Bytes change = first.kind == ProfileEvent::Kind::kAllocation ? first.bytes : -first.bytes;
    if (first.in_use) resize_earlier_memory(*first.in_use - change);
  }

  void add(const ProfileEvent& event) {
    const bool is_allocation = event.kind == ProfileEvent::Kind::kAllocation;
    common_fields_ = {.time_micros = event.micros(), .allocator = event.allocator};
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

 private:
  struct Live {
    int64_t id = 0;
    Bytes bytes = 0;
  };

  Record new_record(RecordKind kind) const {
    Record record = common_fields_;
    record.kind = kind;
    return record;
  }

  void deliver_free(int64_t id) {
    Record record = new_record(RecordKind::kTensorDeallocation);
    record.allocation_id = id;
    sink_.on_record(record);
  }

  void deliver_allocation(const ProfileEvent& event) {
    std::vector<int64_t> shape;
    for (std::string_view text = event.shape.value_or(""); !text.empty();) {
      check_dimensions(std::ssize(shape) + 1);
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
    // As in TensorFlow's own records, what a kernel does not output is its scratch memory.
    record.kind = RecordKind::kTensorOutput;
    if (!event.is_scratch && !event.op.empty()) sink_.on_record(record);
    live_[event.address] = {last_id_, event.bytes};
    live_bytes_ += event.bytes;
  }

  void resize_earlier_memory(Bytes bytes) {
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
    record.name = kBeforeProfile;
    sink_.on_record(record);
  }

  RecordSink& sink_;
  Record common_fields_;
  IntegerMap<uint64_t, Live> live_;  // By address.
  Bytes live_bytes_ = 0;
  Live earlier_;
  Bytes peak_ = 0;
  int64_t last_id_ = 0;
};

void deliver_profile(std::vector<ProfileEvent> events, RecordSink& sink) {
  std::map<std::string_view, ProfiledAllocator> allocators;
  mark_scratch(events);
  for (const ProfileEvent& event : events) {
    if (event.kind == ProfileEvent::Kind::kStep) continue;
    const auto [allocator, is_new] = allocators.try_emplace(event.allocator, sink);
    if (is_new && allocator->second.can_hold(event)) allocator->second.begin(event, events.front().micros());
  }
  Tally invalid_sizes;
  int64_t position = 0;
  for (const ProfileEvent& event : events) {
    ++position;
    if (event.kind == ProfileEvent::Kind::kStep) {
      sink.on_record(
          {.kind = RecordKind::kStepBoundary, .numbered = true, .step_id = event.step, .time_micros = event.micros()});
      continue;
    }
    ProfiledAllocator& allocator = allocators.at(event.allocator);
    if (allocator.can_hold(event)) {
      allocator.add(event);
    } else {
      invalid_sizes.add(position);
    }
  }
  invalid_sizes.report(sink, DefectKind::kInvalidSizes, "event", "skipped for a negative or absurd size", "event");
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
  const XSpace space(source);
  deliver_profile(space.events_in_time_order(), sink);
  if (const std::optional<Defect>& defect = space.defect()) sink.on_notice(*defect);
}

}  // namespace mlog
