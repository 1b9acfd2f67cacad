#include "formats/text/trace_line.h"

#include <array>

#include "base/text.h"
#include "tf/logging.h"

namespace mlog {
namespace {

bool take_literal(std::string_view& text, std::string_view literal) {
  if (!text.starts_with(literal)) return false;
  text.remove_prefix(literal.size());
  return true;
}

std::string_view take_word(std::string_view& text) {
  text = trim(text);
  return take_until(text, ' ');
}

// A null pointer prints as "(nil)" or as zeros, and Windows leaves out the "0x".
uint64_t take_address(std::string_view& text) {
  std::string_view digits = take_word(text);
  take_literal(digits, "0x");
  return parse_integer<uint64_t>(digits, 16).value_or(0);
}

bool take_size(std::string_view& text, Record& record) {
  record.requested_bytes = parse_integer<Bytes>(take_word(text)).value_or(0);
  return record.requested_bytes > 0;
}

TraceLine record_if(bool complete, RecordKind kind, Record& record) {
  record.kind = kind;
  if (complete) return TraceLine::kRecord;
  return TraceLine::kChatter;
}

TraceLine parse_trace_message(std::string_view text, Record& record) {
  if (take_literal(text, "AllocateRaw ")) {
    // Each request is logged twice: before the attempt, and after it with the address.
    record.allocator = take_word(text);
    if (take_size(text, record)) record.address = take_address(text);
    return record_if(record.address != 0, RecordKind::kTraceAllocation, record);
  }
  if (take_literal(text, "DeallocateRaw ")) {
    record.allocator = take_word(text);
    return record_if(take_size(text, record), RecordKind::kTraceFree, record);
  }
  if (take_literal(text, "New Peak memory usage of ")) {
    if (take_size(text, record) && take_literal(text, "bytes for ")) record.allocator = take_word(text);
    return record_if(!record.allocator.empty(), RecordKind::kTracePeak, record);
  }
  if (take_literal(text, "Allocated memory at ")) {
    record.address = take_address(text);
    uint64_t end = 0;
    if (take_literal(text, "to ")) end = take_address(text);
    record.requested_bytes = static_cast<Bytes>(end - record.address);
    return record_if(end > record.address, RecordKind::kTraceRegion, record);
  }
  if (take_literal(text, "Creating new BFCAllocator named: ")) {
    record.allocator = take_word(text);
    return record_if(!record.allocator.empty(), RecordKind::kTraceCreation, record);
  }
  if (take_literal(text, "Extending allocation by ")) {
    take_word(text);
    if (take_literal(text, "bytes for ")) record.allocator = take_word(text);
    if (record.allocator.ends_with('.')) record.allocator.remove_suffix(1);
    return TraceLine::kGrowth;
  }
  constexpr std::array<std::string_view, 5> kChatter{"Creating bin of ",
                                                     "Total allocated bytes: ", "tried to allocate 0 bytes",
                                                     "tried to deallocate nullptr", "Extending region "};
  for (const std::string_view start : kChatter) {
    if (text.starts_with(start)) return TraceLine::kChatter;
  }
  return TraceLine::kNone;
}

}  // namespace

TraceLine parse_trace_line(std::string_view line, Record& record) {
  static const std::string source_file = std::string(kBfcSourceFile) + ":";
  // The last one counts. Searching forwards is many times faster than rfind, and most lines have none.
  size_t source = line.find(source_file);
  if (source == kNotFound) return TraceLine::kNone;
  for (; source != kNotFound; source = line.find(source_file, 1)) line.remove_prefix(source);
  take_word(line);
  return parse_trace_message(line, record);
}

std::optional<std::string_view> parse_kernel_line(std::string_view line, Record& record) {
  static const std::string source_file = std::string(kExecutorSourceFile) + ":";
  const size_t source = line.find(source_file);
  if (source == kNotFound) return std::nullopt;
  std::string_view text = line.substr(source);
  take_word(text);
  if (!take_literal(text, kKernelLineStart)) return std::nullopt;
  take_word(text);
  if (!take_literal(text, "step ")) return std::nullopt;
  const std::optional<int64_t> step_id = parse_integer<int64_t>(take_word(text));
  if (!step_id || !take_literal(text, "{{node ") || !contains(text, "}}")) return std::nullopt;
  record = {.kind = RecordKind::kKernelBegin, .step_id = *step_id, .name = text.substr(0, text.find("}}"))};
  if (const size_t inputs = text.rfind(kKernelInputsStart); inputs != kNotFound) {
    text.remove_prefix(inputs + kKernelInputsStart.size());
    // Those with a ^ come last, and carry no tensor.
    record.inputs = text.substr(0, std::min(text.find(')'), text.starts_with('^') ? 0 : text.find(", ^")));
  }
  return line.substr(0, source);
}

}  // namespace mlog
