#include "formats/stream/failure_messages.h"

#include <algorithm>

#include "formats/failure/dump_reader.h"
#include "formats/stream/message_parts.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

std::optional<Figure> to_figure(bool present, const pb::LoggedSize& size) {
  if (!present) return std::nullopt;
  return Figure{size.bytes(), size.tolerance()};
}

ListedBuffer to_listed_buffer(const pb::FailedTensor::Buffer& message) {
  ListedBuffer buffer{message.name(), message.source(), message.bytes(), message.padding_bytes(), {message.dtype()}};
  if (message.has_shape()) buffer.shape = dimensions_of(message.shape());
  buffer.count = std::clamp<int64_t>(message.count(), 0, INT32_MAX);
  return buffer;
}

ErrorKind kind_of_error(const pb::FailedTensor& message) {
  // Streams that give no kinds have XLA's error as a bare size.
  const bool is_bare_size = message.has_bytes() && message.framework() == pb::UNKNOWN_FRAMEWORK;
  if (message.kind() == pb::FailedTensor::KERNEL && is_bare_size) return ErrorKind::kXla;
  return in_model(kErrorKinds, message.kind()).value_or(ErrorKind::kUnknownWords);
}

}  // namespace

Failure to_failure(const pb::AllocationFailure& message) {
  Failure failure = failure_from_dump(message.dump());
  failure.op_name = message.op_name();
  failure.process = message.process();
  failure.request = to_figure(message.has_request(), message.request());
  failure.limit = to_figure(message.has_limit(), message.limit());
  failure.in_use = to_figure(message.has_in_use(), message.in_use());
  failure.peak = to_figure(message.has_peak(), message.peak());
  failure.pool = to_figure(message.has_pool(), message.pool());
  failure.requested_in_use = to_figure(message.has_requested_in_use(), message.requested_in_use());
  failure.largest_usable = to_figure(message.has_largest_usable(), message.largest_usable());
  failure.device_free = to_figure(message.has_device_free(), message.device_free());
  failure.device_total = to_figure(message.has_device_total(), message.device_total());
  failure.region_starts.assign(message.region_starts().begin(), message.region_starts().end());
  for (const auto& group : message.size_classes()) {
    failure.size_classes.push_back({group.chunk_bytes(), group.chunks()});
  }
  failure.usage_bar = message.usage_bar();
  failure.framework = in_model(kFrameworks, message.framework()).value_or(Framework::kUnknown);
  failure.from_text = message.from_text();
  failure.is_async = message.is_async();
  failure.line = message.line();
  return failure;
}

RaisedError to_raised_error(const pb::FailedTensor& message) {
  RaisedError error{.kind = kind_of_error(message),
                    .framework = in_model(kFrameworks, message.framework()).value_or(Framework::kUnknown),
                    .allocator = message.allocator_name(),
                    .process = message.process(),
                    .op = message.op_name(),
                    .program = message.program(),
                    .source = message.source(),
                    .quote = message.quote(),
                    .dtype = {message.dtype()},
                    .limit = to_figure(message.has_limit(), message.limit()),
                    .in_use = to_figure(message.has_in_use(), message.in_use()),
                    .free = to_figure(message.has_free(), message.free()),
                    .largest_free = to_figure(message.has_largest_free(), message.largest_free()),
                    .says_fragmented = message.says_fragmented(),
                    .needs = {to_figure(message.has_program_total(), message.program_total()),
                              to_figure(message.has_program_arguments(), message.program_arguments()),
                              to_figure(message.has_program_results(), message.program_results()),
                              to_figure(message.has_program_temporaries(), message.program_temporaries())},
                    .epochs_done = message.epochs_done(),
                    .line = message.line()};
  if (message.has_bytes()) error.request = Figure{message.bytes(), message.tolerance()};
  if (message.has_shape()) error.shape = dimensions_of(message.shape());
  for (const auto& buffer : message.buffer()) error.buffers.push_back(to_listed_buffer(buffer));
  return error;
}

MemoryWarning to_memory_warning(const pb::HarmlessWarning& message) {
  return {.kind = in_model(kShortages, message.kind()).value_or(Shortage::kScratchRefused),
          .allocator = message.allocator_name(),
          .process = message.process(),
          .bytes = message.bytes(),
          .budget = message.budget_bytes(),
          .line = message.line()};
}

}  // namespace mlog
