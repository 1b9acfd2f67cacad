#include "read/wire_decoder.h"

#define PROTOZERO_USE_VIEW std::string_view
#include <protozero/pbf_reader.hpp>

namespace mlog {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

constexpr uint32_t varint(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t nested(uint32_t field) { return protozero::tag_and_type(field, pbf_wire_type::length_delimited); }

// Numbers in memlog.proto.
constexpr uint32_t kFirstKind = 7;
constexpr uint32_t kTime = 15;
constexpr uint32_t kStepBoundary = 41;
constexpr uint32_t kTrace = 42;
constexpr uint32_t kFirstNotice = 43;
constexpr uint32_t kLastNotice = 48;

// One message's fields, on protozero's varints. A general reader jumps on each tag, which the processor
// cannot predict; this one tries the known tags in order, as any protobuf library writes them.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  // Calls `known_fields` until the message ends, and skips what it does not take.
  template <typename KnownFields>
  void read(KnownFields known_fields) {
    while (at_ != end_) {
      const char* start = at_;
      known_fields();
      if (at_ == start) at_ = after_field({at_, static_cast<size_t>(end_ - at_)});
    }
  }

  template <typename Integer>
  bool integer(uint32_t field, Integer& value) {
    if (!take(varint(field))) return false;
    value = static_cast<Integer>(protozero::decode_varint(&at_, end_));
    return true;
  }

  bool bytes(uint32_t field, std::string_view& value) {
    if (!take(nested(field))) return false;
    const uint64_t size = protozero::decode_varint(&at_, end_);
    if (size > static_cast<uint64_t>(end_ - at_)) throw protozero::end_of_buffer_exception();
    value = {at_, size};
    at_ += size;
    return true;
  }

 private:
  // For fields 1 to 15, whose tag is one byte.
  bool take(uint32_t tag) {
    if (at_ == end_ || static_cast<uint8_t>(*at_) != tag) return false;
    ++at_;
    return true;
  }

  [[gnu::noinline]] static const char* after_field(std::string_view bytes) {
    pbf_reader reader(bytes);
    reader.next();
    reader.skip();
    return bytes.data() + bytes.size() - reader.length();
  }

  const char* at_;
  const char* end_;
};

void decode_shape(Fields shape, Record& record, Arena& arena) {
  arena.begin_shape();
  bool unknown_rank = false;
  shape.read([&] {
    if (std::string_view body; shape.bytes(2, body)) {
      Fields dimension(body);
      int64_t size = 0;
      dimension.read([&] { dimension.integer(1, size); });
      arena.add_dimension(size);
    } else {
      shape.integer(3, unknown_rank);
    }
  });
  record.shape = arena.end_shape();
  record.has_shape = !unknown_rank;
}

void decode_allocation(Fields fields, Record& record) {
  fields.read([&] {
    fields.integer(1, record.requested_bytes);
    fields.integer(2, record.allocated_bytes);
    fields.bytes(3, record.allocator);
    fields.integer(4, record.allocation_id);
    fields.integer(5, record.single_reference);
    fields.integer(6, record.address);
  });
}

void decode_tensor(Fields fields, Record& record, Arena& arena) {
  fields.read([&] {
    std::string_view body;
    if (int32_t dtype = 0; fields.integer(1, dtype)) record.dtype = Dtype{dtype};
    if (fields.bytes(2, body)) decode_shape(Fields(body), record, arena);
    if (fields.bytes(4, body)) decode_allocation(Fields(body), record);
  });
}

// The record's kind says which of the six messages this is.
void decode_message(Fields fields, Record& record, Arena& arena) {
  using enum RecordKind;
  const RecordKind kind = record.kind;
  fields.read([&] {
    fields.integer(1, kind == kTensorDeallocation ? record.allocation_id : record.step_id);
    fields.bytes(2, kind == kTensorDeallocation ? record.allocator : record.name);
    if (kind == kTensorOutput || kind == kTensorAllocation) {
      if (kind == kTensorOutput) fields.integer(3, record.output_index);
      if (std::string_view body; fields.bytes(kind == kTensorOutput ? 4 : 3, body))
        decode_tensor(Fields(body), record, arena);
    } else if (kind == kRawAllocation) {
      fields.integer(3, record.requested_bytes);
      fields.integer(4, record.address);
      fields.integer(5, record.allocation_id);
      fields.bytes(6, record.allocator);
    } else if (kind == kRawDeallocation) {
      fields.integer(3, record.allocation_id);
      fields.bytes(4, record.allocator);
      fields.integer(5, record.deferred);
    }
  });
}

Decoded decode_trace(Fields fields, Record& record) {
  constexpr uint32_t kActions = 5;
  uint32_t action = 0;
  fields.read([&] {
    fields.integer(1, action);
    fields.bytes(2, record.allocator);
    fields.integer(3, record.requested_bytes);
    fields.integer(4, record.address);
  });
  if (action == 0 || action > kActions) return Decoded::kUnknownKind;
  record.kind = static_cast<RecordKind>(static_cast<uint32_t>(RecordKind::kTraceAllocation) + action - 1);
  return Decoded::kRecord;
}

void decode_boundary(Fields fields, Record& record) {
  record.kind = RecordKind::kStepBoundary;
  fields.read([&] { record.numbered = fields.integer(1, record.step_id) || record.numbered; });
}

Decoded decode_kind(uint32_t field, Fields message, Record& record, Arena& arena) {
  if (field - kFirstKind <= static_cast<uint32_t>(RecordKind::kRawDeallocation)) {
    record.kind = static_cast<RecordKind>(field - kFirstKind);
    decode_message(message, record, arena);
    return Decoded::kRecord;
  }
  if (field == kTrace) return decode_trace(message, record);
  if (field == kStepBoundary) {
    decode_boundary(message, record);
    return Decoded::kRecord;
  }
  return field >= kFirstNotice && field <= kLastNotice ? Decoded::kNotice : Decoded::kUnknownKind;
}

// An allocator's name is text, while a tensor begins with the tag of its dtype, shape or allocation.
bool is_tensor(std::string_view bytes) {
  if (bytes.empty()) return true;
  const auto tag = static_cast<uint8_t>(bytes[0]);
  return tag == varint(1) || tag == nested(2) || tag == nested(4);
}

std::optional<RecordKind> bare_kind(pbf_reader message) {
  using enum RecordKind;
  std::optional<RecordKind> certain;
  RecordKind likely = kStep;
  while (message.next()) {
    const uint32_t tag = message.tag_and_type();
    if (tag == nested(4)) {
      certain = is_tensor(message.get_view()) ? kTensorOutput : kRawDeallocation;
      continue;
    }
    if (tag == nested(3)) {
      certain = kTensorAllocation;
    } else if (tag == varint(4) || tag == nested(6)) {
      certain = kRawAllocation;
    } else if (tag == varint(3) || tag == varint(5)) {
      likely = kRawAllocation;
    } else if (tag != varint(1) && tag != nested(2)) {
      return std::nullopt;
    }
    message.skip();
  }
  return certain.value_or(likely);
}

}  // namespace

[[gnu::flatten]] Decoded decode_envelope(std::string_view bytes, Record& record, Arena& arena) {
  // An empty record is what a stretch of zeroed disk looks like.
  if (bytes.empty()) return Decoded::kMalformed;
  try {
    Decoded result = Decoded::kUnknownKind;
    for (pbf_reader envelope(bytes); envelope.next();) {
      if (envelope.tag() < kFirstKind) return Decoded::kMalformed;
      if (envelope.tag_and_type() == varint(kTime)) {
        record.time_micros = envelope.get_int64();
      } else if (envelope.wire_type() == pbf_wire_type::length_delimited) {
        const uint32_t field = envelope.tag();
        const Decoded kind = decode_kind(field, Fields(envelope.get_view()), record, arena);
        if (kind == Decoded::kUnknownKind) continue;
        if (result != Decoded::kUnknownKind) return Decoded::kMalformed;  // Two kinds: a length prefix is wrong.
        result = kind;
      } else {
        envelope.skip();
      }
    }
    return result;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

Decoded decode_bare(std::string_view bytes, Record& record, Arena& arena) {
  try {
    const std::optional<RecordKind> kind = bare_kind(pbf_reader(bytes));
    if (!kind) return Decoded::kMalformed;
    record.kind = *kind;
    decode_message(Fields(bytes), record, arena);
    return *kind == RecordKind::kStep ? Decoded::kStepOrFree : Decoded::kRecord;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

}  // namespace mlog
