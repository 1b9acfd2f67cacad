#include "read/messages.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include "memlog.pb.h"

#if GOOGLE_PROTOBUF_VERSION >= 4022000
#include <absl/log/globals.h>
#endif

namespace mlog {
namespace {

namespace pb = ::memlog;

std::optional<Figure> to_figure(bool present, const pb::LoggedSize& size) {
  return present ? std::optional(Figure{size.bytes(), size.tolerance()}) : std::nullopt;
}

Failure to_failure(const pb::tensorflow::MemoryDump& dump) {
  Failure failure;
  failure.allocator = dump.allocator_name();
  failure.allocation_count = dump.stats().num_allocs();
  failure.largest_allocation = dump.stats().largest_alloc_size();
  for (const auto& chunk : dump.chunk()) {
    failure.chunks.push_back({chunk.address(), chunk.size(), chunk.requested_size(), chunk.bin(), chunk.in_use(),
                              chunk.op_name(), chunk.freed_at_count(), chunk.action_count(),
                              static_cast<int64_t>(chunk.step_id())});
  }
  for (const auto& bin : dump.bin_summary()) {
    failure.bins.push_back({bin.bin(), bin.total_bytes_in_use(), bin.total_bytes_in_bin(), bin.total_chunks_in_use(),
                            bin.total_chunks_in_bin()});
  }
  for (const auto& sample : dump.snap_shot()) failure.history.push_back({sample.action_count(), sample.size()});
  return failure;
}

Failure to_failure(const pb::AllocationFailure& message) {
  Failure failure = to_failure(message.dump());
  failure.op_name = message.op_name();
  failure.process = message.process();
  failure.request = to_figure(message.has_request(), message.request());
  failure.limit = to_figure(message.has_limit(), message.limit());
  failure.in_use = to_figure(message.has_in_use(), message.in_use());
  failure.peak = to_figure(message.has_peak(), message.peak());
  failure.pool = to_figure(message.has_pool(), message.pool());
  failure.requested_in_use = to_figure(message.has_requested_in_use(), message.requested_in_use());
  failure.region_starts.assign(message.region_starts().begin(), message.region_starts().end());
  for (const auto& group : message.size_classes())
    failure.size_classes.push_back({group.chunk_bytes(), group.chunks()});
  failure.from_text = message.from_text();
  failure.line = message.line();
  return failure;
}

FailedTensor to_failed_tensor(const pb::FailedTensor& message) {
  FailedTensor tensor;
  tensor.allocator = message.allocator_name();
  tensor.process = message.process();
  tensor.dtype = Dtype{message.dtype()};
  tensor.line = message.line();
  if (message.has_bytes() && is_valid_size(message.bytes())) tensor.bytes = message.bytes();
  if (message.has_shape()) {
    tensor.shape.emplace();
    for (const auto& dimension : message.shape().dim()) tensor.shape->push_back(dimension.size());
  }
  return tensor;
}

Defect to_defect(const pb::Defect& message) {
  // A defect of a newer kind still means that something is missing.
  const DefectKind kind =
      pb::Defect::Kind_IsValid(message.kind()) ? static_cast<DefectKind>(message.kind()) : DefectKind::kDamagedRecords;
  return {kind, std::clamp<int64_t>(message.count(), 1, INT32_MAX), message.detail()};
}

class IgnoreErrors final : public google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int /*line*/, int /*column*/, absl::string_view /*message*/) override {}
#else
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
#endif
};

}  // namespace

void deliver_failure(Failure failure, RecordSink& sink) {
  if (!drop_invalid_sizes(failure)) {
    sink.on_notice(Defect{DefectKind::kInvalidSizes, 1, "part of a dump skipped for a negative or absurd size"});
  }
  sink.on_notice(std::move(failure));
}

bool deliver_notice(std::string_view record, RecordSink& sink) {
  pb::Record message;
  if (!message.ParseFromArray(record.data(), static_cast<int>(record.size()))) return false;
  if (message.has_defect()) {
    sink.on_notice(to_defect(message.defect()));
  } else if (message.has_failure()) {
    deliver_failure(to_failure(message.failure()), sink);
  } else if (message.has_failed_tensor()) {
    sink.on_notice(to_failed_tensor(message.failed_tensor()));
  } else if (message.has_harmless_warning()) {
    sink.on_notice(HarmlessWarning{message.harmless_warning().allocator_name()});
  } else if (message.has_capture_start()) {
    const auto& command = message.capture_start().command();
    sink.on_notice(CaptureStart{{command.begin(), command.end()}});
  } else if (message.has_capture_end()) {
    sink.on_notice(CaptureEnd{message.capture_end().exit_code(), message.capture_end().signal()});
  } else {
    return false;
  }
  return true;
}

bool deliver_memory_dump(std::string_view dump, RecordSink& sink) {
  pb::tensorflow::MemoryDump message;
  if (!message.ParseFromArray(dump.data(), static_cast<int>(dump.size()))) return false;
  Failure failure = to_failure(message);
  if (message.has_stats()) {
    failure.in_use = Figure{message.stats().bytes_in_use()};
    failure.peak = Figure{message.stats().peak_bytes_in_use()};
  }
  deliver_failure(std::move(failure), sink);
  return true;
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
