#include "formats/text/record_lines.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string>

#include "base/text.h"
#include "formats/stream/wire_fields.h"
#include "formats/text/text_cursor.h"
#include "tf/dtype.h"
#include "tf/log_topics.h"

namespace mlog {
namespace {

// Reads the field if it comes next, and the space after it. Its absence is no fault.
template <typename Integer>
bool take_field(TextCursor& text, std::string_view name, Integer& value) {
  return !text.take(name) || (text.take_integer(value) && text.take(" "));
}

bool take_field(TextCursor& text, std::string_view name, std::string_view& value) {
  if (!text.take(name)) return true;
  value = text.take_up_to<'"', '\\'>();
  return text.take("\" ");
}

bool take_dtype(TextCursor& text, Dtype& dtype) {
  dtype = kFloat32;
  if (text.take("FLOAT ")) return true;
  dtype = kInt32;
  if (text.take("INT32 ")) return true;
  dtype = dtype_from_log_name(text.take_while([](char c) { return is_digit(c) || (c >= 'A' && c <= 'Z'); }));
  return text.take(" ");
}

bool take_shape(TextCursor& text, Record& record, Arena& arena) {
  arena.begin_shape();
  while (text.take("dim { ")) {
    int64_t size = 0;
    if (!take_field(text, "size: ", size) || !text.take("} ")) return false;
    arena.add_dimension(size);
  }
  record.shape = arena.end_shape();
  record.has_shape = true;
  return text.take("} ");
}

bool take_buffer(TextCursor& text, Record& record) {
  if (!take_field(text, "requested_bytes: ", record.requested_bytes) ||
      !take_field(text, "allocated_bytes: ", record.allocated_bytes) ||
      !take_field(text, "allocator_name: \"", record.allocator) ||
      !take_field(text, "allocation_id: ", record.allocation_id)) {
    return false;
  }
  record.single_reference = text.take("has_single_reference: true ");
  return take_field(text, "ptr: ", record.address) && text.take("} ");
}

bool take_tensor(TextCursor& text, Record& record, Arena& arena) {
  if (!take_field(text, "step_id: ", record.step_id) || !take_field(text, "kernel_name: \"", record.name) ||
      !take_field(text, "index: ", record.output_index)) {
    return false;
  }
  if (!text.take("tensor { dtype: DT_") || !take_dtype(text, record.dtype)) return false;
  if (!text.take("shape { ") || !take_shape(text, record, arena)) return false;
  if (text.take("allocation_description { ") && !take_buffer(text, record)) return false;
  return text.take("} ");
}

// A message of numbers and flags, whose fields count from 1.
std::optional<std::string> take_flat_fact(TextCursor& text, uint32_t kind, std::span<const std::string_view> names) {
  std::string bytes;
  bool is_sound = true;
  FieldWriter(bytes).message(kind, true, [&](FieldWriter& fields) {
    for (uint32_t field = 1; field <= names.size(); ++field) {
      const std::string_view name = names[field - 1];
      int64_t value = 0;
      if (name.ends_with("true ")) {
        value = text.take(name) ? 1 : 0;
      } else if (!take_field(text, name, value) || value < 0) {
        is_sound = false;
      }
      fields.integer(field, value);
    }
  });
  if (!is_sound || !text.take_last("}")) return std::nullopt;
  return bytes;
}

std::string_view take_word(TextCursor& text) {
  text.skip_spaces();
  const std::string_view word = text.take_up_to<' ', '\r'>();
  text.take(" ");
  return word;
}

// A null pointer prints as "(nil)" or as zeros, and Windows leaves out the "0x". What is no address stays in the text.
uint64_t take_address(TextCursor& text) {
  TextCursor rest = text;
  rest.skip_spaces();
  rest.take("0x");
  const uint64_t address = rest.take_hexadecimal();
  if (address == 0 || !(rest.at_end() || rest.take(" "))) return 0;
  text = rest;
  return address;
}

bool take_size(TextCursor& text, Record& record) {
  text.skip_spaces();
  return text.take_integer(record.requested_bytes) && record.requested_bytes > 0 && (text.at_end() || text.take(" "));
}

TraceLine record_if(bool complete, RecordKind kind, Record& record) {
  record.kind = kind;
  return complete ? TraceLine::kRecord : TraceLine::kChatter;
}

TraceLine take_trace_request(TextCursor& text, Record& record) {
  if (text.take("AllocateRaw ")) {
    record.allocator = take_word(text);
    text.take(" ");  // Most versions print two.

    // Each request is logged twice: before the attempt, and after it with the address.
    if (take_size(text, record)) record.address = take_address(text);
    return record_if(record.address != 0, RecordKind::kTraceAllocation, record);
  }
  if (!text.take("DeallocateRaw ")) return TraceLine::kNone;
  record.allocator = take_word(text);
  return record_if(take_size(text, record), RecordKind::kTraceFree, record);
}

TraceLine parse_trace_message(TextCursor text, Record& record) {
  if (const TraceLine request = take_trace_request(text, record); request != TraceLine::kNone) return request;
  if (text.take("New Peak memory usage of ")) {
    if (take_size(text, record) && text.take("bytes for ")) record.allocator = take_word(text);
    return record_if(!record.allocator.empty(), RecordKind::kTracePeak, record);
  }
  if (text.take("Allocated memory at ")) {
    record.address = take_address(text);
    const uint64_t end = text.take("to ") ? take_address(text) : 0;
    record.requested_bytes = static_cast<Bytes>(end - record.address);
    return record_if(end > record.address, RecordKind::kTraceRegion, record);
  }
  if (text.take("Creating new BFCAllocator named: ")) {
    record.allocator = take_word(text);
    return record_if(!record.allocator.empty(), RecordKind::kTraceCreation, record);
  }
  if (text.take("Extending allocation by ")) {
    take_word(text);
    if (text.take("bytes for ")) record.allocator = take_word(text);
    if (record.allocator.ends_with('.')) record.allocator.remove_suffix(1);
    return TraceLine::kGrowth;
  }
  const bool is_chatter = text.take("Creating bin of ") || text.take("Total allocated bytes: ") ||
                          text.take("tried to allocate 0 bytes") || text.take("tried to deallocate nullptr") ||
                          text.take("Extending region ");
  return is_chatter ? TraceLine::kChatter : TraceLine::kNone;
}

}  // namespace

bool parse_exact_record(std::string_view message, Record& record, Arena& arena) {
  TextCursor text(message);
  if (text.take("MemoryLogTensorOutput { ")) {
    record.kind = RecordKind::kTensorOutput;
  } else if (text.take("MemoryLogTensorAllocation { ")) {
    record.kind = RecordKind::kTensorAllocation;
  } else if (text.take("MemoryLogTensorDeallocation { ")) {
    record.kind = RecordKind::kTensorDeallocation;
  } else {
    return false;
  }
  skip_debug_marker(text);
  if (record.kind != RecordKind::kTensorDeallocation) return take_tensor(text, record, arena) && text.take_last("}");
  return take_field(text, "allocation_id: ", record.allocation_id) &&
         take_field(text, "allocator_name: \"", record.allocator) && text.take_last("}");
}

bool parse_exact_own_record(std::string_view message, Record& record) {
  TextCursor text(message);
  if (!take_field(text, "thread: ", record.thread)) return false;
  if (text.take("trace { action: ALLOCATE ")) {
    record.kind = RecordKind::kTraceAllocation;
  } else if (text.take("trace { action: FREE ")) {
    record.kind = RecordKind::kTraceFree;
  } else if (text.take("trace { action: PEAK ")) {
    record.kind = RecordKind::kTracePeak;
  } else if (text.take("op_begin { ")) {
    record.kind = RecordKind::kOpBegin;
    return take_field(text, "site: ", record.op_site) && text.take_last("}");
  } else if (text.take("kernel_begin { ")) {
    record.kind = RecordKind::kKernelBegin;
    return take_field(text, "step_id: ", record.step_id) && take_field(text, "kernel_name: \"", record.name) &&
           take_field(text, "inputs: \"", record.inputs) && text.take_last("}");
  } else {
    record.kind = RecordKind::kOpEnd;
    return text.take_last("op_end { }");
  }
  return take_field(text, "allocator_name: \"", record.allocator) &&
         take_field(text, "bytes: ", record.requested_bytes) && take_field(text, "address: ", record.address) &&
         text.take_last("}");
}

std::optional<std::string> parse_exact_fact(std::string_view message) {
  constexpr uint32_t kIterationField = 58;
  constexpr uint32_t kHostMemoryField = 60;
  static constexpr auto kIteration =
      std::to_array<std::string_view>({"loop: ", "fetched: true ", "first: true ", "waits: true "});
  static constexpr auto kHostMemory =
      std::to_array<std::string_view>({"resident_bytes: ", "anonymous_bytes: ", "peak_bytes: ", "shared_bytes: ",
                                       "malloc_free_bytes: ", "threads_arenas_bytes: ", "probes_peak_bytes: "});
  TextCursor text(message);
  if (uint32_t thread = 0; !take_field(text, "thread: ", thread)) return std::nullopt;  // No fact depends on it.
  if (text.take("iteration { ")) return take_flat_fact(text, kIterationField, kIteration);
  if (text.take("host_memory { ")) return take_flat_fact(text, kHostMemoryField, kHostMemory);
  return std::nullopt;
}

TraceLine parse_exact_trace(std::string_view text, Record& record) {
  TextCursor cursor(text);
  if (!cursor.take(":")) return TraceLine::kNone;
  cursor.take_while(is_digit);
  if (!cursor.take("] ")) return TraceLine::kNone;
  const TraceLine kind = take_trace_request(cursor, record);
  if (kind == TraceLine::kChatter && cursor.take("alignment=")) cursor.take_while(is_digit);
  return cursor.at_end() && record.requested_bytes > 0 ? kind : TraceLine::kNone;
}

TraceLine parse_trace_line(std::string_view line, Record& record) {
  static const std::string source_file = std::string(kBfcSourceFile) + ":";
  // The last one counts. Searching forwards is many times faster than rfind, and most lines have none.
  size_t source = line.find(source_file);
  if (source == kNotFound) return TraceLine::kNone;
  for (; source != kNotFound; source = line.find(source_file, 1)) line.remove_prefix(source);
  TextCursor text(trim(line));
  take_word(text);
  return parse_trace_message(text, record);
}

std::optional<std::string_view> parse_kernel_line(std::string_view line, Record& record) {
  static const std::string source_file = std::string(kExecutorSourceFile) + ":";
  const size_t source = line.find(source_file);
  if (source == kNotFound) return std::nullopt;
  TextCursor cursor(line.substr(source));
  take_word(cursor);
  if (!cursor.take(kKernelLineStart)) return std::nullopt;
  take_word(cursor);
  int64_t step_id = 0;
  if (!cursor.take("step ") || !cursor.take_integer(step_id) || !cursor.take(" {{node ")) return std::nullopt;
  std::string_view text = cursor.rest();
  const size_t name_end = text.find("}}");
  if (name_end == kNotFound) return std::nullopt;
  record = {.kind = RecordKind::kKernelBegin, .step_id = step_id, .name = text.substr(0, name_end)};
  if (const size_t inputs = text.rfind(kKernelInputsStart); inputs != kNotFound) {
    text.remove_prefix(inputs + kKernelInputsStart.size());
    // Those with a ^ come last, and carry no tensor.
    record.inputs = text.substr(0, std::min(text.find(')'), text.starts_with('^') ? 0 : text.find(", ^")));
  }
  return line.substr(0, source);
}

}  // namespace mlog
