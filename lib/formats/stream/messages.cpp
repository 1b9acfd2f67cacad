#include "formats/stream/messages.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "base/pattern.h"
#include "formats/failure/sound_sizes.h"
#include "formats/stream/failure_messages.h"
#include "formats/stream/message_parts.h"
#include "memlog.pb.h"

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#endif

namespace mlog {
namespace {

namespace pb = ::memlog;

XlaPlan to_xla_plan(const pb::XlaBlock& block) {
  XlaPlan plan{block.module(), block.bytes(), block.shares_size()};
  for (const pb::XlaBlock::Value& value : block.value()) {
    plan.values.push_back({value.op_name(),
                           value.used_by(),
                           value.opcode(),
                           {value.dtype()},
                           std::nullopt,
                           value.bytes(),
                           value.made_at(),
                           value.freed_at(),
                           value.borrowed_bytes()});
    if (value.has_shape()) plan.values.back().shape = dimensions_of(value.shape());
  }
  return plan;
}

DefectKind to_defect_kind(pb::Defect::Kind kind) {
  if (kind == pb::Defect::TRUNCATED) return DefectKind::kTruncated;
  if (kind == pb::Defect::UNREAD_INPUT) return DefectKind::kUnreadInput;
  if (kind == pb::Defect::OVERSIZED_LINES) return DefectKind::kOversizedLines;
  if (kind == pb::Defect::INVALID_SIZES) return DefectKind::kInvalidSizes;
  if (kind == pb::Defect::UNKNOWN_RECORDS) return DefectKind::kUnknownRecords;
  if (kind == pb::Defect::AMBIGUOUS_RECORDS) return DefectKind::kAmbiguousRecords;
  if (kind == pb::Defect::MULTIPLE_PROCESSES) return DefectKind::kMultipleProcesses;
  if (kind == pb::Defect::UNMATCHED_STEP_MARKER) return DefectKind::kUnmatchedStepMarker;
  // A defect of a newer kind, too, means that something is missing.
  return DefectKind::kDamagedRecords;
}

Defect to_defect(const pb::Defect& message) {
  return {to_defect_kind(message.kind()), std::clamp<int64_t>(message.count(), 1, INT32_MAX), message.detail()};
}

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
                             fmt::join(kinds, "|")));
}

class IgnoreErrors final : public google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int /*line*/, int /*column*/, absl::string_view /*message*/) override {}
#else
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
#endif
};

}  // namespace

[[gnu::noinline]] bool is_kind_in_schema(uint32_t field) {
  const google::protobuf::FieldDescriptor* known = pb::Record::descriptor()->FindFieldByNumber(static_cast<int>(field));
  return known != nullptr && known->containing_oneof() == &kinds_in_schema();
}

bool deliver_notice(std::string_view record, RecordSink& sink) {
  pb::Record message;
  if (!message.ParseFromArray(record.data(), static_cast<int>(record.size()))) return false;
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
    sink.on_notice(CaptureEnd{end.exit_code(), end.signal(), end.stopped_after_steps()});
  } else if (message.has_process_switch()) {
    sink.on_notice(ProcessSwitch{message.process_switch().process()});
  } else if (message.has_xla_block()) {
    sink.on_notice(to_xla_plan(message.xla_block()));
  } else if (message.has_allocator_limit()) {
    sink.on_notice(AllocatorLimit{message.allocator_limit().allocator_name(), message.allocator_limit().bytes()});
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

bool is_json_record(std::string_view line) {
  if (!line.starts_with('{')) return false;
  static const Pattern opening = json_record_opening();
  return opening.found_in(line);
}

std::optional<std::string> record_from_text_format(std::string_view text) {
  IgnoreErrors quiet;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&quiet);
  pb::Record message;
  if (!parser.ParseFromString(std::string(text), &message)) return std::nullopt;
  return message.SerializeAsString();
}

std::optional<std::string> record_from_json(std::string_view json) {
  pb::Record message;
  if (!google::protobuf::util::JsonStringToMessage(std::string(json), &message).ok()) return std::nullopt;
  return message.SerializeAsString();
}

void silence_protobuf() {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
#else
  google::protobuf::SetLogHandler(nullptr);
#endif
}

}  // namespace mlog
