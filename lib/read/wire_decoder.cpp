#include "read/wire_decoder.h"

#include <array>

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

void decode_shape(pbf_reader shape, Record& record, Arena& arena) {
  arena.begin_shape();
  record.has_shape = true;
  while (shape.next()) {
    if (shape.tag_and_type() == nested(2)) {
      int64_t size = 0;
      for (pbf_reader dimension = shape.get_message(); dimension.next(1, pbf_wire_type::varint);) {
        size = dimension.get_int64();
      }
      arena.add_dimension(size);
    } else if (shape.tag_and_type() == varint(3)) {
      record.has_shape = shape.get_uint64() == 0;
    } else {
      shape.skip();
    }
  }
  record.shape = arena.end_shape();
}

// clang-format off
void decode_allocation(pbf_reader message, Record& record) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): record.requested_bytes = message.get_int64(); break;
      case varint(2): record.allocated_bytes = message.get_int64(); break;
      case nested(3): record.allocator = message.get_view(); break;
      case varint(4): record.allocation_id = message.get_int64(); break;
      case varint(5): record.single_reference = message.get_uint64() != 0; break;
      case varint(6): record.address = message.get_uint64(); break;
      default: message.skip();
    }
  }
}

void decode_tensor(pbf_reader message, Record& record, Arena& arena) {
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): record.dtype = Dtype{message.get_int32()}; break;
      case nested(2): decode_shape(message.get_message(), record, arena); break;
      case nested(4): decode_allocation(message.get_message(), record); break;
      default: message.skip();
    }
  }
}

constexpr uint32_t field_of(RecordKind kind, uint32_t tag) { return tag << 3 | static_cast<uint32_t>(kind); }

// The record's kind says which of the six messages this is.
void decode_message(pbf_reader message, Record& record, Arena& arena) {
  using enum RecordKind;
  const bool is_free = record.kind == kTensorDeallocation;
  while (message.next()) {
    const uint32_t tag = message.tag_and_type();
    switch (tag) {
      case varint(1): (is_free ? record.allocation_id : record.step_id) = message.get_int64(); continue;
      case nested(2): (is_free ? record.allocator : record.name) = message.get_view(); continue;
      default: break;
    }
    switch (tag > nested(6) ? 0 : field_of(record.kind, tag)) {
      case field_of(kTensorAllocation, nested(3)):
      case field_of(kTensorOutput, nested(4)): decode_tensor(message.get_message(), record, arena); break;
      case field_of(kTensorOutput, varint(3)): record.output_index = message.get_int32(); break;
      case field_of(kRawAllocation, varint(3)): record.requested_bytes = message.get_int64(); break;
      case field_of(kRawAllocation, varint(4)): record.address = message.get_uint64(); break;
      case field_of(kRawAllocation, varint(5)):
      case field_of(kRawDeallocation, varint(3)): record.allocation_id = message.get_int64(); break;
      case field_of(kRawAllocation, nested(6)):
      case field_of(kRawDeallocation, nested(4)): record.allocator = message.get_view(); break;
      case field_of(kRawDeallocation, varint(5)): record.deferred = message.get_uint64() != 0; break;
      default: message.skip();
    }
  }
}

Decoded decode_trace(pbf_reader message, Record& record) {
  constexpr uint64_t kActions = 5;
  uint64_t action = 0;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case varint(1): action = message.get_uint64(); break;
      case nested(2): record.allocator = message.get_view(); break;
      case varint(3): record.requested_bytes = message.get_int64(); break;
      case varint(4): record.address = message.get_uint64(); break;
      default: message.skip();
    }
  }
  if (action == 0 || action > kActions) return Decoded::kUnknownKind;
  record.kind = static_cast<RecordKind>(static_cast<uint64_t>(RecordKind::kTraceAllocation) + action - 1);
  return Decoded::kRecord;
}
// clang-format on

void decode_boundary(pbf_reader message, Record& record) {
  record.kind = RecordKind::kStepBoundary;
  while (message.next(1, pbf_wire_type::varint)) {
    record.step_id = message.get_int64();
    record.numbered = true;
  }
}

Decoded decode_kind(uint32_t field, pbf_reader message, Record& record, Arena& arena) {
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
        const Decoded kind = decode_kind(field, envelope.get_message(), record, arena);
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
    decode_message(pbf_reader(bytes), record, arena);
    return *kind == RecordKind::kStep ? Decoded::kStepOrFree : Decoded::kRecord;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

}  // namespace mlog
