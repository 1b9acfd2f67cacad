#include "formats/stream/wire_format.h"

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>
#include <string>

#include "formats/messages/messages.h"
#include "formats/stream/wire_fields.h"

namespace mlog {
namespace {

// The numbers of memlog.Record's fields.
constexpr uint32_t kStepField = 7;
constexpr uint32_t kTensorAllocationField = 8;
constexpr uint32_t kTensorDeallocationField = 9;
constexpr uint32_t kTensorOutputField = 10;
constexpr uint32_t kRawAllocationField = 11;
constexpr uint32_t kRawDeallocationField = 12;
constexpr uint32_t kThreadField = 13;
constexpr uint32_t kTimeField = 15;
constexpr uint32_t kStepBoundaryField = 41;
constexpr uint32_t kTraceField = 42;
constexpr uint32_t kOpBeginField = 54;
constexpr uint32_t kOpEndField = 55;
constexpr uint32_t kKernelBeginField = 68;
// Protobuf keeps the next numbers for itself. A field beyond is skipped, as one of an unknown kind is.
constexpr uint32_t kLastKindField = 18'999;

// The kinds of the trace share one message, whose AllocatorTrace.Action counts through these from 1.
constexpr std::array kTraceKinds{RecordKind::kTraceAllocation, RecordKind::kTraceFree, RecordKind::kTraceRegion,
                                 RecordKind::kTracePeak, RecordKind::kTraceCreation};

uint32_t field_of(RecordKind kind) {
  switch (kind) {
    case RecordKind::kStep:
      return kStepField;
    case RecordKind::kTensorAllocation:
      return kTensorAllocationField;
    case RecordKind::kTensorDeallocation:
      return kTensorDeallocationField;
    case RecordKind::kTensorOutput:
      return kTensorOutputField;
    case RecordKind::kRawAllocation:
      return kRawAllocationField;
    case RecordKind::kRawDeallocation:
      return kRawDeallocationField;
    case RecordKind::kTraceAllocation:
    case RecordKind::kTraceFree:
    case RecordKind::kTraceRegion:
    case RecordKind::kTracePeak:
    case RecordKind::kTraceCreation:
      return kTraceField;
    case RecordKind::kStepBoundary:
      return kStepBoundaryField;
    case RecordKind::kOpBegin:
      return kOpBeginField;
    case RecordKind::kOpEnd:
      return kOpEndField;
    case RecordKind::kKernelBegin:
      return kKernelBeginField;
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      break;
  }
  throw std::logic_error("a record that only the replay makes was to be written");
}

// Which field of which message holds each part of a record. With a FieldReader it decodes into a Record, and with a
// FieldWriter it encodes a const one.
template <typename RecordType>
struct RecordLayout {
  RecordType& record;
  Arena* arena = nullptr;  // Only for decoding.
  uint32_t trace_action = 0;

  // Calls `use` with the kind and the fields of the message that has this number in the envelope. Returns false if
  // that is not a record's. The frequent ones come first.
  template <typename Use>
  bool with_message(uint32_t field, Use use) {
    if (field == kTensorOutputField) {
      use(RecordKind::kTensorOutput, [&](auto& fields) {
        step_and_name(fields);
        fields.integer(3, record.output_index);
        tensor(fields, 4);
      });
    } else if (field == kTensorAllocationField) {
      use(RecordKind::kTensorAllocation, [&](auto& fields) {
        step_and_name(fields);
        tensor(fields, 3);
      });
    } else if (field == kTensorDeallocationField) {
      use(RecordKind::kTensorDeallocation, [&](auto& fields) {
        fields.integer(1, record.allocation_id);
        fields.text(2, record.allocator);
      });
    } else if (field == kTraceField) {
      use(kTraceKinds[0], [&](auto& fields) {
        fields.integer(1, trace_action);
        fields.text(2, record.allocator);
        fields.integer(3, record.requested_bytes);
        fields.integer(4, record.address);
      });
    } else if (field == kOpBeginField) {
      use(RecordKind::kOpBegin, [&](auto& fields) { fields.integer(1, record.op_site); });
    } else if (field == kOpEndField) {
      use(RecordKind::kOpEnd, [](auto& /*fields*/) {});
    } else if (field == kKernelBeginField) {
      use(RecordKind::kKernelBegin, [&](auto& fields) {
        step_and_name(fields);
        fields.text(3, record.inputs);
      });
    } else if (field == kRawAllocationField) {
      use(RecordKind::kRawAllocation, [&](auto& fields) {
        step_and_name(fields);
        fields.integer(3, record.requested_bytes);
        fields.integer(4, record.address);
        fields.integer(5, record.allocation_id);
        fields.text(6, record.allocator);
      });
    } else if (field == kRawDeallocationField) {
      use(RecordKind::kRawDeallocation, [&](auto& fields) {
        step_and_name(fields);
        fields.integer(3, record.allocation_id);
        fields.text(4, record.allocator);
        fields.integer(5, record.deferred);
      });
    } else if (field == kStepField) {
      use(RecordKind::kStep, [&](auto& fields) { step_and_name(fields); });
    } else if (field == kStepBoundaryField) {
      use(RecordKind::kStepBoundary,
          [&](auto& fields) { fields.optional_integer(1, record.step_id, record.numbered); });
    } else {
      return false;
    }
    return true;
  }

  void step_and_name(auto& fields) {
    fields.integer(1, record.step_id);
    fields.text(2, record.name);
  }

  void tensor(auto& fields, uint32_t field) {
    fields.message(field, true, [&](auto& description) {
      description.integer(1, record.dtype.number);
      shape(description, 2);
      description.message(4, record.has_buffer(), [&](auto& buffer) {
        buffer.integer(1, record.requested_bytes);
        buffer.integer(2, record.allocated_bytes);
        buffer.text(3, record.allocator);
        buffer.integer(4, record.allocation_id);
        buffer.integer(5, record.single_reference);
        buffer.integer(6, record.address);
      });
    });
  }

  void shape(FieldReader& fields, uint32_t field) {
    // A message may be sent in parts, whose lists are joined.
    if (record.shape.empty()) arena->begin_shape();
    bool unknown_rank = false;
    const bool is_present = fields.message(field, true, [&](FieldReader& list) {
      int64_t size = 0;
      if (list.message(2, true, [&](FieldReader& dimension) { dimension.integer(1, size); }))
        arena->add_dimension(size);
      list.integer(3, unknown_rank);
    });
    if (!is_present) return;
    record.shape = arena->end_shape();
    record.has_shape = !unknown_rank;
  }

  void shape(FieldWriter& fields, uint32_t field) {
    fields.message(field, record.has_shape, [&](FieldWriter& list) {
      for (const int64_t size : record.shape) {
        list.message(2, true, [&](FieldWriter& dimension) { dimension.integer(1, size); });
      }
    });
  }
};

// `field` is the message's number in the envelope.
Decoded decode_message(uint32_t field, FieldReader message, RecordLayout<Record>& layout) {
  const bool is_record = layout.with_message(field, [&](RecordKind kind, auto fields) {
    layout.record.kind = kind;
    message.read(fields);
  });
  if (is_record) return Decoded::kRecord;
  return is_kind_in_schema(field) ? Decoded::kNotice : Decoded::kUnknownKind;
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
  uint32_t likely = kStepField;
  while (message.next()) {
    const uint32_t tag = message.tag_and_type();
    if (tag == nested_tag(4)) {
      certain = kRawDeallocationField;
      if (is_tensor(message.get_view())) certain = kTensorOutputField;
      continue;
    }
    if (tag == nested_tag(3)) {
      if (!is_tensor(message.get_view())) return std::nullopt;
      certain = kTensorAllocationField;
      continue;
    }
    if (tag == varint_tag(4) || tag == nested_tag(6)) {
      certain = kRawAllocationField;
    } else if (tag == varint_tag(3) || tag == varint_tag(5)) {
      likely = kRawAllocationField;
    } else if (tag != varint_tag(1) && tag != nested_tag(2)) {
      return std::nullopt;
    }
    message.skip();
  }
  return certain.value_or(likely);
}

}  // namespace

// Without flatten the readers do not stay in registers, and this takes twice as long.
[[gnu::flatten]] Decoded decode_envelope(std::string_view bytes, Record& record, Arena& arena) {
  // An empty record is what a stretch of zeroed disk looks like.
  if (bytes.empty()) return Decoded::kMalformed;
  RecordLayout<Record> layout{record, &arena};
  Decoded result = Decoded::kUnknownKind;
  uint32_t known_field = 0;
  bool is_sound = true;
  try {
    FieldReader(bytes).read([&](FieldReader& envelope) {
      if (const uint32_t field = envelope.take_nested_tag(kFirstKindField, kLastKindField)) {
        const Decoded kind = decode_message(field, envelope.take_message(), layout);
        if (kind == Decoded::kUnknownKind) return;
        // Parts of one kind merge. Two kinds mean that a length prefix is wrong.
        if (known_field != 0 && field != known_field) is_sound = false;
        known_field = field;
        result = kind;
      } else if (protozero::pbf_reader other(envelope.rest()); other.next() && other.tag() < kFirstKindField) {
        is_sound = false;
      }
      envelope.integer(kThreadField, record.thread);
      envelope.integer(kTimeField, record.time_micros);
    });
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
  if (!is_sound) return Decoded::kMalformed;
  if (known_field != kTraceField) return result;
  if (layout.trace_action == 0 || layout.trace_action > kTraceKinds.size()) return Decoded::kUnknownKind;
  record.kind = kTraceKinds[layout.trace_action - 1];
  return result;
}

Decoded decode_bare(std::string_view bytes, Record& record, Arena& arena) {
  try {
    const std::optional<uint32_t> field = envelope_field_of(protozero::pbf_reader(bytes));
    if (!field) return decode_memory_chunk(bytes) ? Decoded::kChunk : Decoded::kMalformed;
    RecordLayout<Record> layout{record, &arena};
    decode_message(*field, FieldReader(bytes), layout);
    if (record.kind == RecordKind::kStep) return Decoded::kStepOrFree;
    return Decoded::kRecord;
  } catch (const protozero::exception&) {
    return Decoded::kMalformed;
  }
}

void encode_envelope(const Record& record, std::string& bytes) {
  const uint32_t field = field_of(record.kind);
  RecordLayout<const Record> layout{record};
  layout.trace_action = static_cast<uint32_t>(std::ranges::find(kTraceKinds, record.kind) - kTraceKinds.begin() + 1);
  FieldWriter envelope(bytes);
  const auto write_thread_and_time = [&] {
    envelope.integer(kThreadField, record.thread);
    envelope.integer(kTimeField, record.time_micros);
  };
  // In the order of their numbers, as protobuf's own libraries write them.
  if (field > kTimeField) write_thread_and_time();
  layout.with_message(field, [&](RecordKind /*kind*/, auto fields) { envelope.message(field, true, fields); });
  if (field < kThreadField) write_thread_and_time();
}

}  // namespace mlog
