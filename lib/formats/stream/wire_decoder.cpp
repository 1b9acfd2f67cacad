#include "formats/stream/wire_decoder.h"

#include <optional>

#include "memlog.pb.h"
#include "formats/stream/messages.h"
#include "formats/stream/other_messages.h"
#include "formats/stream/wire_fields.h"

namespace mlog {
namespace {

using Envelope = ::memlog::Record;
using TraceMessage = ::memlog::AllocatorTrace;

// Protobuf keeps the next numbers for itself. A field beyond is skipped, as one of an unknown kind is.
constexpr uint32_t kLastKindField = 18'999;

void decode_shape(WireFields shape, Record& record, Arena& arena) {
  // A message may be sent in parts, whose lists are joined.
  if (record.shape.empty()) arena.begin_shape();
  bool unknown_rank = false;
  shape.read([&] {
    if (std::string_view body; shape.bytes(2, body)) {
      WireFields dimension = shape.nested(body);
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

void decode_allocation(WireFields fields, Record& record) {
  fields.read([&] {
    fields.integer(1, record.requested_bytes);
    fields.integer(2, record.allocated_bytes);
    fields.bytes(3, record.allocator);
    fields.integer(4, record.allocation_id);
    fields.integer(5, record.single_reference);
    fields.integer(6, record.address);
  });
}

void decode_tensor(WireFields fields, Record& record, Arena& arena) {
  fields.read([&] {
    std::string_view body;
    fields.integer(1, record.dtype.number);
    if (fields.bytes(2, body)) decode_shape(fields.nested(body), record, arena);
    if (fields.bytes(4, body)) decode_allocation(fields.nested(body), record);
  });
}

void decode_step(WireFields fields, Record& record) {
  record.kind = RecordKind::kStep;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
  });
}

void decode_tensor_allocation(WireFields fields, Record& record, Arena& arena) {
  record.kind = RecordKind::kTensorAllocation;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
    if (std::string_view body; fields.bytes(3, body)) decode_tensor(fields.nested(body), record, arena);
  });
}

void decode_tensor_deallocation(WireFields fields, Record& record) {
  record.kind = RecordKind::kTensorDeallocation;
  fields.read([&] {
    fields.integer(1, record.allocation_id);
    fields.bytes(2, record.allocator);
  });
}

void decode_tensor_output(WireFields fields, Record& record, Arena& arena) {
  record.kind = RecordKind::kTensorOutput;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
    fields.integer(3, record.output_index);
    if (std::string_view body; fields.bytes(4, body)) decode_tensor(fields.nested(body), record, arena);
  });
}

void decode_raw_allocation(WireFields fields, Record& record) {
  record.kind = RecordKind::kRawAllocation;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
    fields.integer(3, record.requested_bytes);
    fields.integer(4, record.address);
    fields.integer(5, record.allocation_id);
    fields.bytes(6, record.allocator);
  });
}

void decode_raw_deallocation(WireFields fields, Record& record) {
  record.kind = RecordKind::kRawDeallocation;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
    fields.integer(3, record.allocation_id);
    fields.bytes(4, record.allocator);
    fields.integer(5, record.deferred);
  });
}

void decode_boundary(WireFields fields, Record& record) {
  record.kind = RecordKind::kStepBoundary;
  fields.read([&] {
    if (fields.integer(1, record.step_id)) record.numbered = true;
  });
}

void decode_op_begin(WireFields fields, Record& record) {
  record.kind = RecordKind::kOpBegin;
  fields.read([&] { fields.integer(1, record.op_site); });
}

void decode_op_end(WireFields fields, Record& record) {
  record.kind = RecordKind::kOpEnd;
  fields.read([] {});
}

void decode_kernel_begin(WireFields fields, Record& record) {
  record.kind = RecordKind::kKernelBegin;
  fields.read([&] {
    fields.integer(1, record.step_id);
    fields.bytes(2, record.name);
    fields.bytes(3, record.inputs);
  });
}

std::optional<RecordKind> kind_of_trace_action(uint32_t action) {
  if (action == TraceMessage::ALLOCATE) return RecordKind::kTraceAllocation;
  if (action == TraceMessage::FREE) return RecordKind::kTraceFree;
  if (action == TraceMessage::REGION) return RecordKind::kTraceRegion;
  if (action == TraceMessage::PEAK) return RecordKind::kTracePeak;
  if (action == TraceMessage::CREATE) return RecordKind::kTraceCreation;
  return std::nullopt;
}

Decoded decode_trace(WireFields fields, Record& record) {
  std::optional<RecordKind> kind;
  if (family_of(record.kind) == RecordFamily::kTrace) kind = record.kind;  // From an earlier part.
  fields.read([&] {
    if (uint32_t action = 0; fields.integer(1, action)) kind = kind_of_trace_action(action);
    fields.bytes(2, record.allocator);
    fields.integer(3, record.requested_bytes);
    fields.integer(4, record.address);
  });
  if (!kind) return Decoded::kUnknownKind;
  record.kind = *kind;
  return Decoded::kRecord;
}

// `field` is the message's number in the envelope.
Decoded decode_kind(uint32_t field, WireFields message, Record& record, Arena& arena) {
  if (field == Envelope::kTensorOutputFieldNumber) {
    decode_tensor_output(message, record, arena);
  } else if (field == Envelope::kTensorAllocationFieldNumber) {
    decode_tensor_allocation(message, record, arena);
  } else if (field == Envelope::kTensorDeallocationFieldNumber) {
    decode_tensor_deallocation(message, record);
  } else if (field == Envelope::kTraceFieldNumber) {
    return decode_trace(message, record);
  } else if (field == Envelope::kOpBeginFieldNumber) {
    decode_op_begin(message, record);
  } else if (field == Envelope::kOpEndFieldNumber) {
    decode_op_end(message, record);
  } else if (field == Envelope::kKernelBeginFieldNumber) {
    decode_kernel_begin(message, record);
  } else if (field == Envelope::kRawAllocationFieldNumber) {
    decode_raw_allocation(message, record);
  } else if (field == Envelope::kRawDeallocationFieldNumber) {
    decode_raw_deallocation(message, record);
  } else if (field == Envelope::kStepFieldNumber) {
    decode_step(message, record);
  } else if (field == Envelope::kStepBoundaryFieldNumber) {
    decode_boundary(message, record);
  } else if (is_kind_in_schema(field)) {
    return Decoded::kNotice;
  } else {
    return Decoded::kUnknownKind;
  }
  return Decoded::kRecord;
}

// An allocator's name is text, while a tensor begins with the tag of its dtype, shape or allocation.
bool is_tensor(std::string_view bytes) {
  if (bytes.empty()) return true;
  const auto tag = static_cast<uint8_t>(bytes[0]);
  return tag == varint_tag(1) || tag == nested_tag(2) || tag == nested_tag(4);
}

// The number that a bare message would have in the envelope. Nothing if it is none of the six.
std::optional<uint32_t> envelope_field_of(protozero::pbf_reader message) {
  std::optional<uint32_t> certain;
  uint32_t likely = Envelope::kStepFieldNumber;
  while (message.next()) {
    const uint32_t tag = message.tag_and_type();
    if (tag == nested_tag(4)) {
      certain = Envelope::kRawDeallocationFieldNumber;
      if (is_tensor(message.get_view())) certain = Envelope::kTensorOutputFieldNumber;
      continue;
    }
    if (tag == nested_tag(3)) {
      if (!is_tensor(message.get_view())) return std::nullopt;
      certain = Envelope::kTensorAllocationFieldNumber;
      continue;
    }
    if (tag == varint_tag(4) || tag == nested_tag(6)) {
      certain = Envelope::kRawAllocationFieldNumber;
    } else if (tag == varint_tag(3) || tag == varint_tag(5)) {
      likely = Envelope::kRawAllocationFieldNumber;
    } else if (tag != varint_tag(1) && tag != nested_tag(2)) {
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
    WireFields envelope(bytes);
    Decoded result = Decoded::kUnknownKind;
    uint32_t known_field = 0;
    bool is_sound = true;
    envelope.read([&] {
      if (const uint32_t field = envelope.take_nested_tag(kFirstKindField, kLastKindField)) {
        const Decoded kind = decode_kind(field, envelope.nested(envelope.take_bytes()), record, arena);
        if (kind == Decoded::kUnknownKind) return;
        // Parts of one kind merge. Two kinds mean that a length prefix is wrong.
        if (known_field != 0 && field != known_field) is_sound = false;
        known_field = field;
        result = kind;
      } else if (protozero::pbf_reader other(envelope.rest()); other.next() && other.tag() < kFirstKindField) {
        is_sound = false;
      }
      envelope.integer(Envelope::kThreadFieldNumber, record.thread);
      envelope.integer(Envelope::kTimeMicrosFieldNumber, record.time_micros);
    });
    if (!is_sound) return Decoded::kMalformed;
    return result;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

Decoded decode_bare(std::string_view bytes, Record& record, Arena& arena) {
  try {
    const std::optional<uint32_t> field = envelope_field_of(protozero::pbf_reader(bytes));
    if (!field) return is_memory_chunk(bytes) ? Decoded::kChunk : Decoded::kMalformed;
    decode_kind(*field, WireFields(bytes), record, arena);
    if (record.kind == RecordKind::kStep) return Decoded::kStepOrFree;
    return Decoded::kRecord;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

}  // namespace mlog
