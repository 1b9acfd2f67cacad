#include "formats/stream/to_message.h"

#include <stdexcept>

#include "base/text.h"
#include "formats/stream/failure_writer.h"
#include "formats/stream/message_parts.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

// Every string goes through valid_utf8: stock parsers refuse a whole message for one bad byte.

template <typename Message>
void fill_tensor(const Record& record, Message& message) {
  message.set_step_id(record.step_id);
  message.set_kernel_name(valid_utf8(record.name));
  pb::tensorflow::TensorDescription& tensor = *message.mutable_tensor();
  tensor.set_dtype(to_data_type(record.dtype));
  if (record.has_shape) fill_shape(record.shape, *tensor.mutable_shape());
  if (!record.has_buffer()) return;
  pb::tensorflow::AllocationDescription& buffer = *tensor.mutable_allocation_description();
  buffer.set_requested_bytes(record.requested_bytes);
  buffer.set_allocated_bytes(record.allocated_bytes);
  buffer.set_allocator_name(valid_utf8(record.allocator));
  buffer.set_allocation_id(record.allocation_id);
  buffer.set_has_single_reference(record.single_reference);
  buffer.set_ptr(record.address);
}

template <typename Message>
void fill_id(const Record& record, Message& message) {
  message.set_allocation_id(record.allocation_id);
  message.set_allocator_name(valid_utf8(record.allocator));
}

template <typename Message>
void fill_raw(const Record& record, Message& message) {
  message.set_step_id(record.step_id);
  message.set_operation(valid_utf8(record.name));
  fill_id(record, message);
}

void fill_trace(const Record& record, pb::AllocatorTrace::Action action, pb::Record& message) {
  pb::AllocatorTrace& trace = *message.mutable_trace();
  trace.set_action(action);
  trace.set_allocator_name(valid_utf8(record.allocator));
  trace.set_bytes(record.requested_bytes);
  trace.set_address(record.address);
}

void fill(const Failure& failure, pb::Record& record) { fill_failure(failure, *record.mutable_failure()); }

void fill(const RaisedError& error, pb::Record& record) { fill_error(error, *record.mutable_failed_tensor()); }

pb::Defect::Kind to_message_kind(DefectKind kind) {
  switch (kind) {
    case DefectKind::kDamagedRecords:
      return pb::Defect::DAMAGED_RECORDS;
    case DefectKind::kTruncated:
      return pb::Defect::TRUNCATED;
    case DefectKind::kUnreadInput:
      return pb::Defect::UNREAD_INPUT;
    case DefectKind::kOversizedLines:
      return pb::Defect::OVERSIZED_LINES;
    case DefectKind::kInvalidSizes:
      return pb::Defect::INVALID_SIZES;
    case DefectKind::kUnknownRecords:
      return pb::Defect::UNKNOWN_RECORDS;
    case DefectKind::kAmbiguousRecords:
      return pb::Defect::AMBIGUOUS_RECORDS;
    case DefectKind::kMultipleProcesses:
      return pb::Defect::MULTIPLE_PROCESSES;
    case DefectKind::kUnmatchedStepMarker:
      return pb::Defect::UNMATCHED_STEP_MARKER;
  }
  unreachable();
}

void fill(const Defect& defect, pb::Record& record) {
  record.mutable_defect()->set_kind(to_message_kind(defect.kind));
  record.mutable_defect()->set_count(defect.count);
  record.mutable_defect()->set_detail(valid_utf8(defect.detail));
}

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
}

void fill(const ProcessSwitch& next, pb::Record& record) { record.mutable_process_switch()->set_process(next.process); }

void fill(const AgentFact& fact, pb::Record& record) {
  record = *fact.message;
  record.DiscardUnknownFields();  // In the text format they could not be read back.
}

void fill(const XlaPlan& plan, pb::Record& record) {
  pb::XlaBlock& block = *record.mutable_xla_block();
  block.set_module(valid_utf8(plan.module));
  block.set_bytes(plan.bytes);
  block.set_shares_size(plan.shares_size);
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
  }
}

void fill(const AllocatorLimit& limit, pb::Record& record) {
  record.mutable_allocator_limit()->set_allocator_name(valid_utf8(limit.allocator));
  record.mutable_allocator_limit()->set_bytes(limit.bytes);
}

void fill(const UnknownRecord& unknown, pb::Record& record) {
  static_cast<void>(record.ParseFromString(unknown.bytes));
}

}  // namespace

void fill_message(const Record& record, pb::Record& message) {
  if (record.time_micros != 0) message.set_time_micros(record.time_micros);
  message.set_thread(record.thread);
  switch (record.kind) {
    case RecordKind::kStep:
      message.mutable_step()->set_step_id(record.step_id);
      message.mutable_step()->set_handle(valid_utf8(record.name));
      break;
    case RecordKind::kTensorAllocation:
      fill_tensor(record, *message.mutable_tensor_allocation());
      break;
    case RecordKind::kTensorDeallocation:
      fill_id(record, *message.mutable_tensor_deallocation());
      break;
    case RecordKind::kTensorOutput:
      fill_tensor(record, *message.mutable_tensor_output());
      message.mutable_tensor_output()->set_index(record.output_index);
      break;
    case RecordKind::kRawAllocation:
      fill_raw(record, *message.mutable_raw_allocation());
      message.mutable_raw_allocation()->set_num_bytes(record.requested_bytes);
      message.mutable_raw_allocation()->set_ptr(record.address);
      break;
    case RecordKind::kRawDeallocation:
      fill_raw(record, *message.mutable_raw_deallocation());
      message.mutable_raw_deallocation()->set_deferred(record.deferred);
      break;
    case RecordKind::kTraceAllocation:
      fill_trace(record, pb::AllocatorTrace::ALLOCATE, message);
      break;
    case RecordKind::kTraceFree:
      fill_trace(record, pb::AllocatorTrace::FREE, message);
      break;
    case RecordKind::kTraceRegion:
      fill_trace(record, pb::AllocatorTrace::REGION, message);
      break;
    case RecordKind::kTracePeak:
      fill_trace(record, pb::AllocatorTrace::PEAK, message);
      break;
    case RecordKind::kTraceCreation:
      fill_trace(record, pb::AllocatorTrace::CREATE, message);
      break;
    case RecordKind::kStepBoundary:
      message.mutable_step_boundary();
      if (record.numbered) message.mutable_step_boundary()->set_number(record.step_id);
      break;
    case RecordKind::kOpBegin:
      message.mutable_op_begin()->set_site(record.op_site);
      break;
    case RecordKind::kOpEnd:
      message.mutable_op_end();
      break;
    case RecordKind::kKernelBegin:
      message.mutable_kernel_begin()->set_step_id(record.step_id);
      message.mutable_kernel_begin()->set_kernel_name(valid_utf8(record.name));
      message.mutable_kernel_begin()->set_inputs(valid_utf8(record.inputs));
      break;
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      throw std::logic_error("a record that only the replay makes was to be written");
  }
}

void fill_message(const Notice& notice, pb::Record& message) {
  std::visit([&](const auto& content) { fill(content, message); }, notice);
}

}  // namespace mlog
