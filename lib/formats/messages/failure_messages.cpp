// The messages about a failure, each read and then written. memlog.proto explains their fields.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "base/text.h"
#include "formats/messages/message_parts.h"

namespace mlog {
namespace {

constexpr std::array kFrameworks{std::pair{Framework::kUnknown, pb::UNKNOWN_FRAMEWORK},
                                 std::pair{Framework::kTensorFlow, pb::TENSORFLOW},
                                 std::pair{Framework::kJax, pb::JAX}};

constexpr std::array kErrorKinds{std::pair{ErrorKind::kKernel, pb::FailedTensor::KERNEL},
                                 std::pair{ErrorKind::kCopy, pb::FailedTensor::COPY},
                                 std::pair{ErrorKind::kXla, pb::FailedTensor::XLA},
                                 std::pair{ErrorKind::kTpuCompiler, pb::FailedTensor::TPU_COMPILER},
                                 std::pair{ErrorKind::kTpuBuffer, pb::FailedTensor::TPU_BUFFER},
                                 std::pair{ErrorKind::kDriver, pb::FailedTensor::DRIVER},
                                 std::pair{ErrorKind::kHostAllocation, pb::FailedTensor::HOST_ALLOCATION},
                                 std::pair{ErrorKind::kKernelKill, pb::FailedTensor::KERNEL_KILL},
                                 std::pair{ErrorKind::kSlurmKill, pb::FailedTensor::SLURM_KILL},
                                 std::pair{ErrorKind::kLimitKill, pb::FailedTensor::LIMIT_KILL},
                                 std::pair{ErrorKind::kKilled, pb::FailedTensor::KILLED},
                                 std::pair{ErrorKind::kUnknownWords, pb::FailedTensor::UNKNOWN_WORDS},
                                 std::pair{ErrorKind::kAllocator, pb::FailedTensor::ALLOCATOR},
                                 std::pair{ErrorKind::kDriverGraph, pb::FailedTensor::DRIVER_GRAPH},
                                 std::pair{ErrorKind::kCpuCompiler, pb::FailedTensor::CPU_COMPILER},
                                 std::pair{ErrorKind::kPoolAbort, pb::FailedTensor::POOL_ABORT}};

constexpr std::array kShortages{std::pair{Shortage::kScratchRefused, pb::HarmlessWarning::SCRATCH_REFUSED},
                                std::pair{Shortage::kDriverRefused, pb::HarmlessWarning::DRIVER_REFUSED},
                                std::pair{Shortage::kPinnedRefused, pb::HarmlessWarning::PINNED_REFUSED},
                                std::pair{Shortage::kLargeOnHost, pb::HarmlessWarning::LARGE_ON_HOST},
                                std::pair{Shortage::kOverBudget, pb::HarmlessWarning::OVER_BUDGET},
                                std::pair{Shortage::kUnifiedRefused, pb::HarmlessWarning::UNIFIED_REFUSED},
                                std::pair{Shortage::kDiskFull, pb::HarmlessWarning::DISK_FULL},
                                std::pair{Shortage::kOtherResource, pb::HarmlessWarning::OTHER_RESOURCE}};

constexpr std::array kActivities{std::pair{JobActivity::kUnknown, pb::JobClues::UNKNOWN_ACTIVITY},
                                 std::pair{JobActivity::kTraining, pb::JobClues::TRAINING},
                                 std::pair{JobActivity::kPredicting, pb::JobClues::PREDICTING},
                                 std::pair{JobActivity::kTrainingStep, pb::JobClues::TRAINING_STEP}};

JobClues to_clues(const pb::JobClues& message) {
  JobClues clues{.activity = in_model(kActivities, message.activity()).value_or(JobActivity::kUnknown),
                 .settings = {.uses_new_fraction_name = message.uses_new_fraction_name(),
                              .grows_pool = message.grows_pool(),
                              .unifies_memory = message.unifies_memory(),
                              .replaces_allocator = message.replaces_allocator(),
                              .turns_graphs_off = message.turns_graphs_off()},
                 .epochs_done = message.epochs_done(),
                 .earlier_fits = message.earlier_fits(),
                 .input_length = message.input_length(),
                 .shuffle_buffer = message.shuffle_buffer(),
                 .in_first_epoch = message.in_first_epoch(),
                 .in_notebook = message.in_notebook(),
                 .on_rocm = message.on_rocm()};
  if (std::isfinite(message.fraction()) && message.fraction() > 0) clues.settings.fraction = message.fraction();
  return clues;
}

// `owner` gets no field if nothing is known.
template <typename Message>
void fill_clues(const JobClues& clues, Message& owner) {
  pb::JobClues& message = *owner.mutable_clues();
  message.set_activity(in_schema(kActivities, clues.activity));
  message.set_epochs_done(clues.epochs_done);
  message.set_earlier_fits(clues.earlier_fits);
  message.set_input_length(clues.input_length);
  message.set_shuffle_buffer(clues.shuffle_buffer);
  message.set_in_first_epoch(clues.in_first_epoch);
  message.set_in_notebook(clues.in_notebook);
  message.set_on_rocm(clues.on_rocm);
  const MemorySettings& settings = clues.settings;
  if (settings.fraction) message.set_fraction(*settings.fraction);
  message.set_uses_new_fraction_name(settings.uses_new_fraction_name);
  message.set_grows_pool(settings.grows_pool);
  message.set_unifies_memory(settings.unifies_memory);
  message.set_replaces_allocator(settings.replaces_allocator);
  message.set_turns_graphs_off(settings.turns_graphs_off);
  if (message.ByteSizeLong() == 0) owner.clear_clues();
}

std::optional<Figure> to_figure(bool present, const pb::LoggedSize& size) {
  if (!present) return std::nullopt;
  return Figure{size.bytes(), size.tolerance()};
}

void fill_size(const Figure& figure, pb::LoggedSize& size) {
  size.set_bytes(figure.bytes);
  size.set_tolerance(figure.tolerance);
}

ListedBuffer to_listed_buffer(const pb::FailedTensor::Buffer& message) {
  ListedBuffer buffer{message.name(), message.source(), message.bytes(), message.padding_bytes(), {message.dtype()}};
  if (message.has_shape()) buffer.shape = dimensions_of(message.shape());
  buffer.count = std::clamp<int64_t>(message.count(), 0, INT32_MAX);
  return buffer;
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

ErrorKind kind_of_error(const pb::FailedTensor& message) {
  // Streams that give no kinds have XLA's error as a bare size.
  const bool is_bare_size = message.has_bytes() && message.framework() == pb::UNKNOWN_FRAMEWORK;
  if (message.kind() == pb::FailedTensor::KERNEL && is_bare_size) return ErrorKind::kXla;
  return in_model(kErrorKinds, message.kind()).value_or(ErrorKind::kUnknownWords);
}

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

}  // namespace

Chunk chunk_from_message(const pb::tensorflow::MemChunk& chunk) {
  return {chunk.address(),
          chunk.size(),
          chunk.requested_size(),
          chunk.bin(),
          chunk.in_use(),
          chunk.op_name(),
          chunk.freed_at_count(),
          chunk.action_count(),
          static_cast<int64_t>(chunk.step_id())};
}

Failure failure_from_dump(const pb::tensorflow::MemoryDump& dump) {
  Failure failure;
  failure.allocator = dump.allocator_name();
  failure.allocation_count = dump.stats().num_allocs();
  failure.largest_allocation = dump.stats().largest_alloc_size();
  failure.chunks.reserve(static_cast<size_t>(dump.chunk_size()));
  for (const auto& chunk : dump.chunk()) failure.chunks.push_back(chunk_from_message(chunk));
  for (const auto& bin : dump.bin_summary()) {
    failure.bins.push_back({bin.bin(), bin.total_bytes_in_use(), bin.total_bytes_in_bin(), bin.total_chunks_in_use(),
                            bin.total_chunks_in_bin()});
  }
  for (const auto& sample : dump.snap_shot()) failure.history.push_back({sample.action_count(), sample.size()});
  return failure;
}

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
  failure.clues = to_clues(message.clues());
  failure.line = message.line();
  return failure;
}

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
  fill_clues(failure.clues, message);
  message.set_framework(in_schema(kFrameworks, failure.framework));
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
                              to_figure(message.has_program_temporaries(), message.program_temporaries()),
                              to_figure(message.has_program_constants(), message.program_constants()),
                              to_figure(message.has_program_shared(), message.program_shared())},
                    .clues = to_clues(message.clues()),
                    .follows_output = message.follows_output(),
                    .line = message.line()};
  if (!message.has_clues()) error.clues.epochs_done = message.epochs_done();
  if (message.has_bytes()) error.request = Figure{message.bytes(), message.tolerance()};
  if (message.has_shape()) error.shape = dimensions_of(message.shape());
  for (const auto& buffer : message.buffer()) error.buffers.push_back(to_listed_buffer(buffer));
  return error;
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
  if (error.needs.constants) fill_size(*error.needs.constants, *message.mutable_program_constants());
  if (error.needs.shared) fill_size(*error.needs.shared, *message.mutable_program_shared());
  for (const ListedBuffer& buffer : error.buffers) fill_buffer(buffer, *message.add_buffer());
  message.set_says_fragmented(error.says_fragmented);
  fill_clues(error.clues, message);
  message.set_epochs_done(error.clues.epochs_done);
  message.set_follows_output(error.follows_output);
  message.set_line(error.line);
}

MemoryWarning to_memory_warning(const pb::HarmlessWarning& message) {
  return {.kind = in_model(kShortages, message.kind()).value_or(Shortage::kScratchRefused),
          .allocator = message.allocator_name(),
          .process = message.process(),
          .bytes = message.bytes(),
          .tolerance = message.tolerance(),
          .budget = message.budget_bytes(),
          .restates = message.restates(),
          .line = message.line()};
}

void fill_warning(const MemoryWarning& warning, pb::HarmlessWarning& message) {
  message.set_kind(in_schema(kShortages, warning.kind));
  message.set_allocator_name(valid_utf8(warning.allocator));
  message.set_process(valid_utf8(warning.process));
  message.set_bytes(warning.bytes);
  message.set_tolerance(warning.tolerance);
  message.set_budget_bytes(warning.budget);
  message.set_restates(warning.restates);
  message.set_line(warning.line);
}

}  // namespace mlog
