#include "formats/messages/messages.h"

#include <fmt/format.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/size_checks.h"
#include "formats/framing.h"
#include "formats/limits.h"
#include "formats/messages/message_parts.h"
#include "formats/messages/parsing.h"
#include "formats/readers.h"

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#endif

namespace mlog {
namespace {

constexpr std::array kDefectKinds{std::pair{DefectKind::kDamagedRecords, pb::Defect::DAMAGED_RECORDS},
                                  std::pair{DefectKind::kTruncated, pb::Defect::TRUNCATED},
                                  std::pair{DefectKind::kUnreadInput, pb::Defect::UNREAD_INPUT},
                                  std::pair{DefectKind::kOversizedLines, pb::Defect::OVERSIZED_LINES},
                                  std::pair{DefectKind::kInvalidSizes, pb::Defect::INVALID_SIZES},
                                  std::pair{DefectKind::kUnknownRecords, pb::Defect::UNKNOWN_RECORDS},
                                  std::pair{DefectKind::kAmbiguousRecords, pb::Defect::AMBIGUOUS_RECORDS},
                                  std::pair{DefectKind::kMultipleProcesses, pb::Defect::MULTIPLE_PROCESSES},
                                  std::pair{DefectKind::kUnmatchedStepMarker, pb::Defect::UNMATCHED_STEP_MARKER}};

Defect to_defect(const pb::Defect& message) {
  // A defect of a newer kind, too, means that something is missing.
  const DefectKind kind = in_model(kDefectKinds, message.kind()).value_or(DefectKind::kDamagedRecords);
  return {kind, std::clamp<int64_t>(message.count(), 1, INT32_MAX), message.detail()};
}

void fill(const Defect& defect, pb::Record& record) {
  record.mutable_defect()->set_kind(in_schema(kDefectKinds, defect.kind));
  record.mutable_defect()->set_count(defect.count);
  record.mutable_defect()->set_detail(valid_utf8(defect.detail));
}

XlaPlan to_xla_plan(const pb::XlaBlock& block) {
  XlaPlan plan{block.module(), block.bytes(), block.shares_size(), {}, block.is_from_cache()};
  for (const pb::XlaBlock::Value& value : block.value()) {
    plan.values.push_back({value.op_name(),
                           value.used_by(),
                           value.opcode(),
                           {value.dtype()},
                           std::nullopt,
                           value.bytes(),
                           value.made_at(),
                           value.freed_at(),
                           value.borrowed_bytes(),
                           value.source(),
                           value.layer()});
    if (value.has_shape()) plan.values.back().shape = dimensions_of(value.shape());
  }
  return plan;
}

void fill(const XlaPlan& plan, pb::Record& record) {
  pb::XlaBlock& block = *record.mutable_xla_block();
  block.set_module(valid_utf8(plan.module));
  block.set_bytes(plan.bytes);
  block.set_shares_size(plan.shares_size);
  block.set_is_from_cache(plan.is_from_cache);
  // With its texts and dimensions. A record past the limit would make the whole recording unreadable.
  constexpr int64_t kPartsOfValue = 16;
  if (std::ssize(plan.values) > kMostParts / kPartsOfValue) return;
  for (const XlaValue& value : plan.values) {
    pb::XlaBlock::Value& message = *block.add_value();
    message.set_op_name(valid_utf8(value.op_name));
    message.set_used_by(valid_utf8(value.used_by));
    message.set_opcode(valid_utf8(value.opcode));
    message.set_dtype(to_data_type(value.dtype));
    if (value.shape) fill_shape(*value.shape, *message.mutable_shape());
    message.set_bytes(value.bytes);
    message.set_made_at(value.made_at);
    message.set_freed_at(value.freed_at);
    message.set_borrowed_bytes(value.borrowed_bytes);
    message.set_source(valid_utf8(value.source));
    message.set_layer(valid_utf8(value.layer));
  }
}

void fill(const Failure& failure, pb::Record& record) { fill_failure(failure, *record.mutable_failure()); }

void fill(const RaisedError& error, pb::Record& record) { fill_error(error, *record.mutable_failed_tensor()); }

void fill(const MemoryWarning& warning, pb::Record& record) {
  fill_warning(warning, *record.mutable_harmless_warning());
}

void fill(const CaptureStart& start, pb::Record& record) {
  pb::CaptureStart& message = *record.mutable_capture_start();
  for (const std::string& word : start.command) message.add_command(valid_utf8(word));
}

void fill(const CaptureEnd& end, pb::Record& record) {
  record.mutable_capture_end()->set_exit_code(end.exit_code);
  record.mutable_capture_end()->set_signal(end.signal);
  record.mutable_capture_end()->set_stopped_after_steps(end.stopped_after_steps);
  record.mutable_capture_end()->set_lost_workers(end.lost_workers);
  record.mutable_capture_end()->set_peak_rss_bytes(end.peak_rss);
}

void fill(const ProcessSwitch& next, pb::Record& record) { record.mutable_process_switch()->set_process(next.process); }

void fill(const AgentFact& fact, pb::Record& record) {
  record = *fact.message;
  record.DiscardUnknownFields();  // In the text format they could not be read back.
}

void fill(const AllocatorLimit& limit, pb::Record& record) {
  record.mutable_allocator_limit()->set_allocator_name(valid_utf8(limit.allocator));
  record.mutable_allocator_limit()->set_bytes(limit.bytes);
}

template <typename Content>
std::string serialize_content(const Content& content) {
  pb::Record message;
  fill(content, message);
  return message.SerializeAsString();
}

// As it came. What libprotobuf could parse of a damaged one might pass for a record of a known kind.
std::string serialize_content(const UnknownRecord& unknown) { return unknown.bytes; }

const google::protobuf::OneofDescriptor& kinds_in_schema() {
  return *pb::Record::descriptor()->FindOneofByName("kind");
}

Pattern json_record_opening() {
  const int count = kinds_in_schema().field_count();
  std::vector<std::string> kinds;
  for (int i = 0; i < count; ++i) {
    const google::protobuf::FieldDescriptor& kind = *kinds_in_schema().field(i);
    kinds.emplace_back(kind.name());
    kinds.emplace_back(kind.json_name());
  }
  // Many loggers' JSON opens with a thread too, so that alone proves nothing.
  constexpr std::string_view kThread = R"re(("thread"\s*:[\s\xA0]*"?\d+"?\s*,[\s\xA0]*)?)re";
  return Pattern(fmt::format(R"re(^\{{[\s\xA0]*{}"(({})"\s*:[\s\xA0]*\{{|time_micros"|timeMicros"))re", kThread,
                             joined(kinds, "|")));
}

// A record that this program has just serialized. `convert` makes millions, so its parts are not on the heap.
class ParsedRecord {
 public:
  explicit ParsedRecord(std::string_view record) {
    static_cast<void>(message_->ParseFromArray(record.data(), static_cast<int>(record.size())));
  }
  const pb::Record& message() const { return *message_; }

 private:
  alignas(std::max_align_t) std::array<char, 2 * kKiB> block_{};
  google::protobuf::Arena arena_{block_.data(), block_.size()};
  pb::Record* message_ = pb::Record::default_instance().New(&arena_);
};

struct OneLinePrinter : google::protobuf::TextFormat::Printer {
  OneLinePrinter() { SetSingleLineMode(true); }
};

// It ends in a space, unless it is empty.
std::string on_one_line(const google::protobuf::Message& message) {
  static const OneLinePrinter printer;
  // The printer would otherwise grow it several times for each record.
  constexpr size_t kUsualLength = 512;
  std::string text;
  text.reserve(kUsualLength);
  static_cast<void>(printer.PrintToString(message, &text));
  return text;
}

// A parse alone proves nothing, as a field of the wrong type is kept as an unknown one.
bool parses_whole(std::string_view bytes, google::protobuf::Message& message) {
  return parse_within_limit(bytes, "a record", message) && message.GetReflection()->GetUnknownFields(message).empty();
}

bool is_allocation_description(std::string_view bytes) {
  pb::tensorflow::AllocationDescription description;
  return parses_whole(bytes, description) && description.requested_bytes() > 0 &&
         looks_like_name(description.allocator_name());
}

}  // namespace

bool is_kind_in_schema(uint32_t field) {
  const google::protobuf::FieldDescriptor* known = pb::Record::descriptor()->FindFieldByNumber(static_cast<int>(field));
  return known != nullptr && known->containing_oneof() == &kinds_in_schema();
}

bool deliver_notice(std::string_view record, RecordSink& sink) {
  pb::Record message;
  if (!parse_within_limit(record, "a record", message)) return false;
  if (message.has_defect()) {
    sink.on_notice(to_defect(message.defect()));
  } else if (message.has_failure()) {
    deliver_failure(to_failure(message.failure()), sink);
  } else if (message.has_failed_tensor()) {
    deliver_error(to_raised_error(message.failed_tensor()), sink);
  } else if (message.has_harmless_warning()) {
    deliver_warning(to_memory_warning(message.harmless_warning()), sink);
  } else if (message.has_capture_start()) {
    const auto& command = message.capture_start().command();
    sink.on_notice(CaptureStart{{command.begin(), command.end()}});
  } else if (message.has_capture_end()) {
    const pb::CaptureEnd& end = message.capture_end();
    sink.on_notice(CaptureEnd{end.exit_code(), end.signal(), end.stopped_after_steps(), end.lost_workers(),
                              std::clamp<Bytes>(end.peak_rss_bytes(), 0, kMaxBytes)});
  } else if (message.has_process_switch()) {
    sink.on_notice(ProcessSwitch{message.process_switch().process()});
  } else if (message.has_xla_block()) {
    sink.on_notice(to_xla_plan(message.xla_block()));
  } else if (message.has_allocator_limit()) {
    sink.on_notice(AllocatorLimit{message.allocator_limit().allocator_name(), message.allocator_limit().bytes()});
  } else if (message.has_overview()) {
    // Whoever has come this far has read all that it stands for.
  } else if (message.kind_case() != pb::Record::KIND_NOT_SET) {
    // Every other kind of notice is the agent's. Its place among the records says when it was, and no thread matters.
    message.clear_thread();
    message.clear_time_micros();
    sink.on_notice(AgentFact{std::make_shared<pb::Record>(std::move(message))});
  } else {
    return false;
  }
  return true;
}

std::string serialize_notice(const Notice& notice) {
  return std::visit([](const auto& content) { return serialize_content(content); }, notice);
}

std::optional<std::string> record_from_text_format(std::string_view text) {
  pb::Record message;
  if (!parse_record_text(text, message)) return std::nullopt;
  return message.SerializeAsString();
}

std::string record_to_text_format(std::string_view record) {
  return std::string(trim(on_one_line(ParsedRecord(record).message())));
}

std::string content_to_text_format(std::string_view record) {
  const ParsedRecord parsed(record);
  const auto* field = pb::Record::descriptor()->FindFieldByNumber(parsed.message().kind_case());
  std::string text = on_one_line(pb::Record::GetReflection()->GetMessage(parsed.message(), field));
  text.insert(0, " { ").insert(0, field->message_type()->name()).append("}");
  return text;
}

bool is_json_record(std::string_view line) {
  if (!line.starts_with('{')) return false;
  static const Pattern opening = json_record_opening();
  return opening.found_in(line);
}

std::optional<std::string> record_from_json(std::string_view json) {
  pb::Record message;
  if (!parse_record_json(json, message)) return std::nullopt;
  return message.SerializeAsString();
}

std::string record_to_json(std::string_view record) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(ParsedRecord(record).message(), &json, options).ok()) {
    throw Error("a record cannot be written as JSON. Use --to delimited.");
  }
  return json;
}

std::optional<Chunk> decode_memory_chunk(std::string_view message) {
  pb::tensorflow::MemChunk chunk;
  if (!parses_whole(message, chunk) || chunk.size() == 0) return std::nullopt;
  return chunk_from_message(chunk);
}

bool begins_with_allocation_description(std::string_view head) {
  const FrameHeader frame = read_frame_header(head);
  if (frame.fits_in(head.size()) && is_allocation_description(head.substr(frame.header_size, frame.body_size))) {
    return true;
  }
  return is_allocation_description(head);
}

void silence_protobuf() {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  google::protobuf::SetLogHandler(nullptr);
#endif
}

}  // namespace mlog
