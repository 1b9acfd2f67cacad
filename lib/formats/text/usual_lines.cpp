#include "formats/text/usual_lines.h"

#include <cstring>

#include "base/containers.h"
#include "formats/text/line_prefix.h"
#include "formats/text/text_cursor.h"
#include "formats/text/text_record.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

using Kind = UsualLines::Kind;

TextCursor after_column(std::string_view line, size_t column) {
  return TextCursor(line.substr(std::min(column, line.size())));
}

// Reads the field if it comes next, and the space after it. Its absence is no fault.
template <typename Literal, typename Integer>
bool take_field(TextCursor& text, const Literal& name, Integer& value) {
  return !text.take(name) || (text.take_integer(value) && text.take(" "));
}

template <typename Literal>
bool take_field(TextCursor& text, const Literal& name, std::string_view& value) {
  if (!text.take(name)) return true;
  value = text.take_up_to<'"', '\\'>();
  return text.take("\" ");
}

bool take_dtype(TextCursor& text, Dtype& dtype) {
  dtype = kFloat32;
  if (text.take("FLOAT ")) return true;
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

bool take_tensor_record(TextCursor& text, Record& record, Arena& arena) {
  if (!take_field(text, "step_id: ", record.step_id) || !take_field(text, "kernel_name: \"", record.name) ||
      !take_field(text, "index: ", record.output_index)) {
    return false;
  }
  if (!text.take("tensor { dtype: DT_") || !take_dtype(text, record.dtype)) return false;
  if (!text.take("shape { ") || !take_shape(text, record, arena)) return false;
  if (text.take("allocation_description { ") && !take_buffer(text, record)) return false;
  return text.take("} ");
}

// A tensor's record, exactly as TensorFlow prints it.
bool take_exact_record(TextCursor text, Record& record, Arena& arena) {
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
  if (record.kind != RecordKind::kTensorDeallocation) {
    return take_tensor_record(text, record, arena) && text.rest() == "}";
  }
  return take_field(text, "allocation_id: ", record.allocation_id) &&
         take_field(text, "allocator_name: \"", record.allocator) && text.rest() == "}";
}

Kind read_memory_record(const TextCursor& text, Record& record, Arena& arena) {
  if (take_exact_record(text, record, arena)) return Kind::kMemoryRecord;
  record = {};
  std::string_view rest = text.rest();
  if (parse_text_record(rest, record, arena) != TextRecord::kParsed || !rest.empty()) return Kind::kUnusual;
  return Kind::kMemoryRecord;
}

// It follows the allocator's name.
bool take_request(TextCursor& text, Record& record) {
  return !record.allocator.empty() && text.take_integer(record.requested_bytes) && record.requested_bytes > 0;
}

// An allocation or a free, exactly as the allocator prints it. parse_trace_line() reads those, and all the rest.
Kind read_trace(TextCursor text, Record& record) {
  text.take_while(is_digit);
  if (text.take("] DeallocateRaw ")) {
    record.kind = RecordKind::kTraceFree;
    record.allocator = text.take_up_to<' ', '\r'>();
    if (!text.take(" ") || !take_request(text, record) || !text.at_end()) return Kind::kUnusual;
    return Kind::kTraceRecord;
  }
  if (!text.take("] AllocateRaw ")) return Kind::kUnusual;
  record.kind = RecordKind::kTraceAllocation;
  record.allocator = text.take_up_to<' ', '\r'>();
  if ((!text.take("  ") && !text.take(" ")) || !take_request(text, record)) return Kind::kUnusual;
  if (text.take(" alignment=")) text.take_while(is_digit);
  if (text.at_end()) return Kind::kTraceChatter;
  if (text.take(" 0x")) record.address = parse_integer<uint64_t>(text.rest(), 16).value_or(0);
  if (record.address == 0) return Kind::kUnusual;
  return Kind::kTraceRecord;
}

bool read_own_trace(TextCursor& text, Record& record) {
  if (text.take("ALLOCATE ")) {
    record.kind = RecordKind::kTraceAllocation;
  } else if (text.take("FREE ")) {
    record.kind = RecordKind::kTraceFree;
  } else if (text.take("PEAK ")) {
    record.kind = RecordKind::kTracePeak;
  } else {
    return false;
  }
  if (!text.take("allocator_name: \"")) return false;
  record.allocator = text.take_up_to<'"', '\\'>();
  if (!text.take("\" bytes: ") || !take_request(text, record)) return false;
  return !text.take(" address: ") || text.take_integer(record.address);
}

// The frequent kinds, exactly as libprotobuf and the agent print them. libprotobuf reads those, and all the rest.
Kind read_own_record(TextCursor text, Record& record) {
  if (text.take("thread: ") && !(text.take_integer(record.thread) && text.take(" "))) return Kind::kUnusual;
  bool is_known = true;
  if (text.take("trace { action: ")) {
    is_known = read_own_trace(text, record);
  } else if (text.take("op_begin { site: ")) {
    record.kind = RecordKind::kOpBegin;
    is_known = text.take_integer(record.op_site);
  } else {
    record.kind = RecordKind::kOpEnd;
    is_known = text.take("op_end {");
  }
  if (!is_known || !text.take(" }") || !text.at_end()) return Kind::kUnusual;
  return Kind::kOwnRecord;
}

}  // namespace

UsualLines::Line UsualLines::read(std::string_view line, Record& record, Arena& arena) {
  if (TextCursor text = after_column(line, memory_.prefix_size); text.take("__LOG_MEMORY__ ")) {
    return with_thread(read_memory_record(text, record, arena), line, memory_, record);
  }
  if (TextCursor text = after_column(line, trace_.prefix_size); text.take("bfc_allocator.cc:")) {
    return with_thread(read_trace(text, record), line, trace_, record);
  }
  if (TextCursor text = after_column(line, own_prefix_size_); text.take("__MEMLOG_RECORD__ ")) {
    return {read_own_record(text, record), line.substr(0, own_prefix_size_)};
  }
  return {};
}

UsualLines::Layout UsualLines::layout_of(std::string_view prefix) {
  const std::string_view thread = logged_thread(prefix);
  if (thread.empty()) return {prefix.size()};
  return {prefix.size(), static_cast<size_t>(thread.end() - prefix.begin())};
}

UsualLines::Line UsualLines::with_thread(Kind kind, std::string_view line, const Layout& layout, Record& record) {
  const std::string_view prefix = line.substr(0, layout.prefix_size);
  if (layout.thread_end == 0) {
    // The layout may be that of one damaged line.
    if (!logged_thread(prefix).empty()) return {};
    return {kind, prefix};
  }
  // A job has few threads, and comparing the text of an id is quicker than reading it.
  uint64_t text = 0;
  if (layout.thread_end < sizeof text) return {};
  std::memcpy(&text, &prefix[layout.thread_end - sizeof text], sizeof text);
  KnownThread& known = threads_.at(IntegerHash()(text) % threads_.size());
  if (known.text != text) {
    const std::string_view digits = logged_thread(prefix);
    if (digits.empty() || digits.end() != prefix.begin() + layout.thread_end) return {};
    record.thread = parse_integer<uint32_t>(digits).value_or(0);
    if (digits.size() < sizeof text) known = {text, record.thread};
    return {kind, prefix};
  }
  record.thread = known.id;
  return {kind, prefix};
}

}  // namespace mlog
