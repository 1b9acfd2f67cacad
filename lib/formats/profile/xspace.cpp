#include "formats/profile/xspace.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "formats/framing.h"
#include "formats/limits.h"
#include "formats/stream/wire_fields.h"
#include "xplane.pb.h"

namespace mlog {
namespace {

namespace xplane = ::memlog::tensorflow;
using Plane = XSpace::Plane;

// The profiler cannot write more.
constexpr int64_t kLargestProfile = 2048 * kMiB;
constexpr int64_t kMostProfileParts = 100'000'000;
// A memory event has about a hundred bytes, so real profiles come to these two together.
constexpr Bytes kMostKeptOfProfile = 320 * kMiB;
constexpr int64_t kMostProfileEvents = 3'000'000;
// Longer ones are programs and their sources.
constexpr uint64_t kLongestEventOrName = kMiB;
// Any number of events may refer to one name.
constexpr size_t kLongestProfiledName = 4 * kKiB;

[[noreturn]] void refuse_profile(const std::string& limit) {
  throw LimitError("it is a profile of more than {}. Profile fewer steps, or use `memlog record`.", limit);
}

struct ProfileIsCutOff {};

// Protobuf's fields, from a source that is not held whole. Throws protozero::exception for malformed ones.
class FieldStream {
 public:
  struct Field {
    uint64_t tag = 0;
    uint64_t value = 0;  // A number, or the length of what follows.
    int64_t end = 0;
  };

  explicit FieldStream(ByteSource& source) : source_(source) {}

  int64_t position() const { return position_; }
  bool has_ended() { return peek(1).empty(); }

  // It must end by `end`. The body of a nested one is left to be taken or skipped.
  Field next(int64_t end) {
    if (++parts_ > kMostProfileParts) refuse_profile(count_of(kMostProfileParts, "event"));
    Field field{take_varint()};
    const uint64_t type = field.tag % 8;
    if (field.tag < varint_tag(1) || (type != varint_tag(0) && type != nested_tag(0))) throw protozero::exception();
    field.value = take_varint();
    const uint64_t length = type == nested_tag(0) ? field.value : 0;
    if (position_ > end || length > static_cast<uint64_t>(end - position_)) throw protozero::exception();
    field.end = position_ + static_cast<int64_t>(length);
    return field;
  }

  // Empty if it is too long to be of use. It lasts until the next call.
  std::string_view look_at(const Field& nested) {
    if (nested.value > kLongestEventOrName) return {};
    if (peek(nested.value).size() < nested.value) throw ProfileIsCutOff();
    return unread_.substr(0, nested.value);
  }

  void skip_to(int64_t end) {
    while (position_ < end) {
      if (has_ended()) throw ProfileIsCutOff();
      advance(std::min(unread_.size(), static_cast<size_t>(end - position_)));
    }
  }

  std::string count_unread_from(int64_t start) { return source_.count_unread(position_ - start + std::ssize(unread_)); }

 private:
  // At least so many, unless the source ends first.
  std::string_view peek(size_t size) {
    if (unread_.size() < size) read_more(size);
    return unread_;
  }

  void read_more(size_t size) {
    buffer_.restart(std::string(unread_));
    while (buffer_.bytes().size() < size && !buffer_.read_more(source_).empty()) {
    }
    unread_ = buffer_.bytes();
    if (position_ > kLargestProfile) refuse_profile(format_size(kLargestProfile));
  }

  void advance(size_t size) {
    unread_.remove_prefix(size);
    position_ += static_cast<int64_t>(size);
  }

  uint64_t take_varint() {
    const char* at = peek(protozero::max_varint_length).data();
    try {
      const uint64_t value = protozero::decode_varint(&at, at + unread_.size());
      advance(static_cast<size_t>(at - unread_.data()));
      return value;
    } catch (const protozero::end_of_buffer_exception&) {
      throw ProfileIsCutOff();
    }
  }

  ByteSource& source_;
  BlockBuffer buffer_;
  std::string_view unread_;
  int64_t position_ = 0;
  int64_t parts_ = 0;
};

// Of an entry of a map of XMetadata.
std::pair<int64_t, std::string_view> id_and_name_in(std::string_view entry) {
  constexpr uint32_t kKey = 1;
  constexpr uint32_t kValue = 2;
  std::pair<int64_t, std::string_view> found;
  FieldReader(entry).read([&](FieldReader& fields) {
    fields.integer(kKey, found.first);
    fields.message(kValue, true,
                   [&](FieldReader& metadata) { metadata.text(xplane::XMetadata::kNameFieldNumber, found.second); });
  });
  return {found.first, found.second.substr(0, kLongestProfiledName)};
}

class PlaneReader {
 public:
  // `room` is how many bytes it may keep.
  PlaneReader(FieldStream& fields, Bytes room) : fields_(fields), room_(room) {}

  // Nothing if it has no memory events and no steps. Only then may it have outgrown its room.
  std::optional<Plane> read(int64_t end) {
    while (fields_.position() < end) {
      const FieldStream::Field field = fields_.next(end);
      if (field.tag == nested_tag(xplane::XPlane::kNameFieldNumber)) {
        plane_.is_device = fields_.look_at(field).starts_with("/device:");
      } else if (field.tag == nested_tag(xplane::XPlane::kLinesFieldNumber)) {
        read_thread(field.end);
      } else if (field.tag == nested_tag(xplane::XPlane::kEventMetadataFieldNumber)) {
        add_event_name(fields_.look_at(field));
      } else if (field.tag == nested_tag(xplane::XPlane::kStatMetadataFieldNumber)) {
        add_stat_name(fields_.look_at(field));
      }
      fields_.skip_to(field.end);
    }
    // Devices repeat the host's steps, later.
    if (!names_memory_ && (plane_.is_device || !names_steps_)) return std::nullopt;
    if (!take_room(kBytesOfPlane)) refuse_profile(format_size(kMostKeptOfProfile) + " of events on the host");
    return std::move(plane_);
  }

  Bytes room() const { return room_; }

 private:
  // With the spare room of a hash table that is growing.
  static constexpr size_t kBytesOfEntry = 256;
  static constexpr size_t kBytesOfPlane = 2 * kKiB;

  bool take_room(size_t bytes) { return (room_ -= static_cast<Bytes>(bytes)) >= 0; }

  void read_thread(int64_t end) {
    Plane::Thread thread;
    const size_t first = plane_.events.size();
    while (fields_.position() < end) {
      const FieldStream::Field field = fields_.next(end);
      if (field.tag == nested_tag(xplane::XLine::kEventsFieldNumber)) add_event(fields_.look_at(field));
      if (field.tag == varint_tag(xplane::XLine::kTimestampNsFieldNumber))
        thread.start_nanoseconds = static_cast<int64_t>(field.value);
      fields_.skip_to(field.end);
    }
    thread.end = plane_.events.size();
    if (thread.end > first && take_room(sizeof thread)) plane_.threads.push_back(thread);
  }

  void add_event(std::string_view event) {
    if (room_ < 0 || !protozero::pbf_reader(event).next(xplane::XEvent::kStatsFieldNumber)) return;
    const size_t start = plane_.events.size();
    const size_t size = static_cast<size_t>(protozero::length_of_varint(event.size())) + event.size();
    if (!take_room(size)) return;
    plane_.events.resize(start + size);
    char* at = &plane_.events[start];
    event.copy(at + protozero::add_varint_to_buffer(at, event.size()), event.size());
  }

  void add_event_name(std::string_view entry) {
    const auto [id, name] = id_and_name_in(entry);
    const bool is_free = name == "MemoryDeallocation";
    if (!is_free && name != "MemoryAllocation") return;
    names_memory_ = true;
    if (take_room(kBytesOfEntry))
      plane_.memory_kinds[id] = is_free ? ProfileEvent::Kind::kFree : ProfileEvent::Kind::kAllocation;
  }

  void add_stat_name(std::string_view entry) {
    const auto [id, name] = id_and_name_in(entry);
    if (name == "step_num") names_steps_ = true;
    if (take_room(kBytesOfEntry + name.size())) plane_.stat_names[id] = name;
  }

  FieldStream& fields_;
  Bytes room_;
  Plane plane_;
  bool names_memory_ = false;
  bool names_steps_ = false;
};

std::string_view stat_name_in(const Plane& plane, int64_t id) {
  const auto entry = plane.stat_names.find(id);
  if (entry == plane.stat_names.end()) return {};
  return entry->second;
}

struct Stat {
  std::string_view name;
  int64_t number = 0;
  std::string_view text;
};

Stat read_stat(FieldReader stat_fields, const Plane& plane) {
  Stat stat;
  stat_fields.read([&](FieldReader& fields) {
    int64_t id = 0;
    if (fields.integer(xplane::XStat::kMetadataIdFieldNumber, id)) stat.name = stat_name_in(plane, id);
    fields.integer(xplane::XStat::kUint64ValueFieldNumber, stat.number);
    fields.integer(xplane::XStat::kInt64ValueFieldNumber, stat.number);
    fields.text(xplane::XStat::kStrValueFieldNumber, stat.text);
    if (fields.integer(xplane::XStat::kRefValueFieldNumber, id)) stat.text = stat_name_in(plane, id);
  });
  stat.text = stat.text.substr(0, kLongestProfiledName);
  return stat;
}

void take_memory_stat(const Stat& stat, ProfileEvent& event) {
  const auto [name, number, text] = stat;
  if (name == "id") event.step = number;
  if (name == "allocator_name") event.allocator = text;
  if (name == "tf_op" && text != "(null)") event.op = text;
  if (name == "shape" && text.starts_with('[') && text.ends_with(']')) event.shape = text.substr(1, text.size() - 2);
  if (name == "region_type") event.is_temporary = text == "temp";
  if (name == "data_type") event.dtype = {static_cast<int32_t>(number)};
  if (name == "addr") event.address = static_cast<uint64_t>(number);
  if (name == "requested_bytes") event.requested = number;
  if (name == "allocation_bytes") event.bytes = number;
  if (name == "bytes_allocated") event.in_use = number;
  if (name == "peak_bytes_in_use") event.peak = number;
}

// Its time is that from the start of its thread.
ProfileEvent read_event(std::string_view bytes, const Plane& plane) {
  ProfileEvent event;
  int64_t type = 0;
  int64_t picoseconds = 0;
  FieldReader(bytes).read([&](FieldReader& fields) {
    fields.integer(xplane::XEvent::kMetadataIdFieldNumber, type);
    fields.integer(xplane::XEvent::kOffsetPsFieldNumber, picoseconds);
  });
  event.nanoseconds = static_cast<uint64_t>(picoseconds / 1000);
  const auto kind = plane.memory_kinds.find(type);
  if (kind != plane.memory_kinds.end()) event.kind = kind->second;
  for (protozero::pbf_reader stats(bytes);
       stats.next(xplane::XEvent::kStatsFieldNumber, protozero::pbf_wire_type::length_delimited);) {
    const Stat stat = read_stat(FieldReader(stats.get_view()), plane);
    if (kind != plane.memory_kinds.end()) {
      take_memory_stat(stat, event);
    } else if (stat.name == "step_num" && !plane.is_device) {
      event.kind = ProfileEvent::Kind::kStep;
      event.step = stat.number;
    }
  }
  return event;
}

template <typename Use>
void for_each_profile_event(const std::deque<Plane>& planes, Use use) {
  size_t threads = 0;
  for (const Plane& plane : planes) {
    size_t at = 0;
    for (const Plane::Thread& thread : plane.threads) {
      ++threads;
      while (at < thread.end) {
        const std::string_view rest(&plane.events[at], thread.end - at);
        const FrameHeader frame = read_frame_header(rest);
        ProfileEvent event = read_event(rest.substr(frame.header_size, frame.body_size), plane);
        at += frame.size();
        event.thread = threads;
        event.nanoseconds += static_cast<uint64_t>(thread.start_nanoseconds);
        if (event.kind != ProfileEvent::Kind::kOther) use(event);
      }
    }
  }
}

}  // namespace

XSpace::XSpace(ByteSource& source) {
  FieldStream fields(source);
  Bytes room = kMostKeptOfProfile;
  int64_t start = 0;
  bool is_inside_plane = false;
  try {
    for (; !fields.has_ended(); start = fields.position()) {
      const FieldStream::Field field = fields.next(INT64_MAX);
      if (field.tag == nested_tag(xplane::XSpace::kPlanesFieldNumber)) {
        is_inside_plane = true;
        PlaneReader reader(fields, room);
        if (std::optional<Plane> plane = reader.read(field.end)) {
          planes_.push_back(std::move(*plane));
          room = reader.room();
        }
        is_inside_plane = false;
      }
      fields.skip_to(field.end);
    }
  } catch (const ProfileIsCutOff&) {
    defect_ = cut_off_inside_part(start);
  } catch (const protozero::exception&) {
    if (is_inside_plane) refuse_as_damaged("a profile");
    defect_ = damaged_at_part(start, fields.count_unread_from(start));
  }
}

std::vector<ProfileEvent> XSpace::events_in_time_order() const {
  std::vector<ProfileEvent> events;
  try {
    // Counted first, since an event here may take thirty times the bytes that it came from.
    int64_t count = 0;
    for_each_profile_event(planes_, [&](const ProfileEvent& /*event*/) {
      if (++count > kMostProfileEvents) refuse_profile(count_of(kMostProfileEvents, "memory event"));
    });
    events.reserve(static_cast<size_t>(count));
    for_each_profile_event(planes_, [&](const ProfileEvent& event) { events.push_back(event); });
  } catch (const protozero::exception&) {
    refuse_as_damaged("a profile");
  }
  std::ranges::stable_sort(events, {}, &ProfileEvent::nanoseconds);
  return events;
}

}  // namespace mlog
