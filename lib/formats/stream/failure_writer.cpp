#include "formats/stream/failure_writer.h"

#include "base/text.h"
#include "formats/stream/message_parts.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

void fill_dump(const Failure& failure, pb::tensorflow::MemoryDump& dump) {
  dump.set_allocator_name(valid_utf8(failure.allocator));
  dump.mutable_stats()->set_num_allocs(failure.allocation_count);
  dump.mutable_stats()->set_largest_alloc_size(failure.largest_allocation);
  dump.mutable_stats()->set_bytes_in_use(failure.in_use.value_or(Figure{}).bytes);
  dump.mutable_stats()->set_peak_bytes_in_use(failure.peak.value_or(Figure{}).bytes);
  for (const Chunk& chunk : failure.chunks) {
    pb::tensorflow::MemChunk& message = *dump.add_chunk();
    message.set_address(chunk.address);
    message.set_size(chunk.size);
    message.set_requested_size(chunk.requested_size);
    message.set_bin(chunk.bin);
    message.set_in_use(chunk.in_use);
    message.set_op_name(valid_utf8(chunk.op_name));
    message.set_freed_at_count(chunk.freed_at_count);
    message.set_action_count(chunk.action_count);
    message.set_step_id(static_cast<uint64_t>(chunk.step_id));
  }
  for (const Bin& bin : failure.bins) {
    pb::tensorflow::BinSummary& message = *dump.add_bin_summary();
    message.set_bin(bin.number);
    message.set_total_bytes_in_use(bin.bytes_in_use);
    message.set_total_bytes_in_bin(bin.bytes);
    message.set_total_chunks_in_use(bin.chunks_in_use);
    message.set_total_chunks_in_bin(bin.chunks);
  }
  for (const SizeSample& sample : failure.history) {
    pb::tensorflow::SnapShot& message = *dump.add_snap_shot();
    message.set_action_count(sample.action_count);
    message.set_size(sample.bytes);
  }
}

void fill_size(const Figure& figure, pb::LoggedSize& size) {
  size.set_bytes(figure.bytes);
  size.set_tolerance(figure.tolerance);
}

void fill_buffer(const ListedBuffer& buffer, pb::FailedTensor::Buffer& message) {
  message.set_name(valid_utf8(buffer.name));
  message.set_source(valid_utf8(buffer.source));
  message.set_bytes(buffer.bytes);
  message.set_count(buffer.count);
  message.set_padding_bytes(buffer.padding);
  message.set_dtype(to_data_type(buffer.dtype));
  if (buffer.shape) fill_shape(*buffer.shape, *message.mutable_shape());
}

}  // namespace

void fill_failure(const Failure& failure, pb::AllocationFailure& message) {
  fill_dump(failure, *message.mutable_dump());
  if (failure.request) fill_size(*failure.request, *message.mutable_request());
  if (failure.limit) fill_size(*failure.limit, *message.mutable_limit());
  if (failure.in_use) fill_size(*failure.in_use, *message.mutable_in_use());
  if (failure.peak) fill_size(*failure.peak, *message.mutable_peak());
  if (failure.pool) fill_size(*failure.pool, *message.mutable_pool());
  if (failure.requested_in_use) fill_size(*failure.requested_in_use, *message.mutable_requested_in_use());
  if (failure.largest_usable) fill_size(*failure.largest_usable, *message.mutable_largest_usable());
  if (failure.device_free) fill_size(*failure.device_free, *message.mutable_device_free());
  if (failure.device_total) fill_size(*failure.device_total, *message.mutable_device_total());
  for (const uint64_t start : failure.region_starts) message.add_region_starts(start);
  for (const SizeClass& group : failure.size_classes) {
    pb::AllocationFailure::SizeClass& size_class = *message.add_size_classes();
    size_class.set_chunk_bytes(group.chunk_bytes);
    size_class.set_chunks(group.chunks);
  }
  message.set_op_name(valid_utf8(failure.op_name));
  message.set_process(valid_utf8(failure.process));
  message.set_from_text(failure.from_text);
  message.set_line(failure.line);
  message.set_usage_bar(valid_utf8(failure.usage_bar));
  message.set_is_async(failure.is_async);
  message.set_framework(in_schema(kFrameworks, failure.framework));
}

void fill_error(const RaisedError& error, pb::FailedTensor& message) {
  message.set_kind(in_schema(kErrorKinds, error.kind));
  message.set_framework(in_schema(kFrameworks, error.framework));
  message.set_allocator_name(valid_utf8(error.allocator));
  message.set_process(valid_utf8(error.process));
  message.set_op_name(valid_utf8(error.op));
  message.set_program(valid_utf8(error.program));
  message.set_source(valid_utf8(error.source));
  message.set_quote(valid_utf8(error.quote));
  message.set_dtype(to_data_type(error.dtype));
  if (error.shape) fill_shape(*error.shape, *message.mutable_shape());
  if (error.request) {
    message.set_bytes(error.request->bytes);
    message.set_tolerance(error.request->tolerance);
  }
  if (error.limit) fill_size(*error.limit, *message.mutable_limit());
  if (error.in_use) fill_size(*error.in_use, *message.mutable_in_use());
  if (error.free) fill_size(*error.free, *message.mutable_free());
  if (error.largest_free) fill_size(*error.largest_free, *message.mutable_largest_free());
  if (error.needs.total) fill_size(*error.needs.total, *message.mutable_program_total());
  if (error.needs.arguments) fill_size(*error.needs.arguments, *message.mutable_program_arguments());
  if (error.needs.results) fill_size(*error.needs.results, *message.mutable_program_results());
  if (error.needs.temporaries) fill_size(*error.needs.temporaries, *message.mutable_program_temporaries());
  for (const ListedBuffer& buffer : error.buffers) fill_buffer(buffer, *message.add_buffer());
  message.set_says_fragmented(error.says_fragmented);
  message.set_epochs_done(error.epochs_done);
  message.set_line(error.line);
}

void fill_warning(const MemoryWarning& warning, pb::HarmlessWarning& message) {
  message.set_kind(in_schema(kShortages, warning.kind));
  message.set_allocator_name(valid_utf8(warning.allocator));
  message.set_process(valid_utf8(warning.process));
  message.set_bytes(warning.bytes);
  message.set_budget_bytes(warning.budget);
  message.set_line(warning.line);
}

}  // namespace mlog
