// What every reader produces, whatever the format.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/containers.h"
#include "base/sizes.h"
#include "base/variant.h"
#include "model/ids.h"

namespace mlog {

// No record or line may be longer.
constexpr size_t kMaxRecordBytes = 64 * kMiB;
constexpr int64_t kMicrosPerSecond = 1'000'000;

// The writers and the replay switch on this without a default, so the compiler names each place that must learn a
// new kind.
enum class RecordKind : uint8_t {
  kStep,
  kTensorAllocation,
  kTensorDeallocation,
  kTensorOutput,
  kRawAllocation,
  kRawDeallocation,
  kTraceAllocation,
  kTraceFree,
  kTraceRegion,
  kTracePeak,
  kTraceCreation,
  kStepBoundary,  // A marker line or profiler step. Its number, if it has one, is in step_id.
  kOpBegin,       // The agent saw Python call an op or a function.
  kOpEnd,
  kKernelBegin,   // The executor started a kernel of a graph.
  kFailurePlace,  // Where among the records an allocation failed.
  kFactPlace,     // Where the agent reported its next fact.
  kCorrection,    // A traced buffer turns out to have another size.
  kWrongGuess,    // A traced free turns out to have been another buffer's.
};

enum class RecordFamily : uint8_t {
  kMemory,  // TensorFlow's six memory records.
  kTrace,   // The allocator's trace.
  kMark,
  kOp,
  kReplay,  // Made inside the replay: never read, never written.
};

constexpr RecordFamily family_of(RecordKind kind) {
  switch (kind) {
    case RecordKind::kStep:
    case RecordKind::kTensorAllocation:
    case RecordKind::kTensorDeallocation:
    case RecordKind::kTensorOutput:
    case RecordKind::kRawAllocation:
    case RecordKind::kRawDeallocation:
      return RecordFamily::kMemory;
    case RecordKind::kTraceAllocation:
    case RecordKind::kTraceFree:
    case RecordKind::kTraceRegion:
    case RecordKind::kTracePeak:
    case RecordKind::kTraceCreation:
      return RecordFamily::kTrace;
    case RecordKind::kStepBoundary:
      return RecordFamily::kMark;
    case RecordKind::kOpBegin:
    case RecordKind::kOpEnd:
    case RecordKind::kKernelBegin:
      return RecordFamily::kOp;
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      return RecordFamily::kReplay;
  }
  unreachable();
}

// A shape is known by the bytes of its dimensions.
inline std::string_view bytes_of(std::span<const int64_t> shape) {
  return {reinterpret_cast<const char*>(shape.data()), shape.size_bytes()};
}

// Of a record's names.
struct Fingerprints {
  Fingerprint name = 0;
  Fingerprint allocator = 0;
  Fingerprint shape = 0;
};

// The fields of all kinds side by side. As in the log, an absent field is 0 or empty.
// The views point into the reader's buffers, and last only for the call that delivers the record.
struct Record {
  RecordKind kind = RecordKind::kStep;
  bool has_shape = false;
  bool single_reference = false;
  bool deferred = false;
  bool numbered = false;
  bool has_fingerprints = false;
  Dtype dtype{};
  int32_t output_index = 0;
  uint32_t thread = 0;
  uint32_t op_site = 0;
  int64_t step_id = 0;
  int64_t allocation_id = 0;
  Bytes requested_bytes = 0;  // Also num_bytes, and the size in a trace line.
  Bytes allocated_bytes = 0;
  uint64_t address = 0;
  int64_t time_micros = 0;
  std::string_view name{};  // The kernel, the operation or the step's handle.
  std::string_view allocator{};
  std::string_view inputs{};  // Of a kernel, as TensorFlow lists them: "a, b:1".
  std::span<const int64_t> shape{};
  // A reader that decodes on several threads takes them there, so that the replay need not read the names.
  // Of the records that are delivered together, all have them or none does.
  Fingerprints fingerprints{};

  void take_fingerprints() {
    fingerprints = {fingerprint_of(name), fingerprint_of(allocator), fingerprint_of(bytes_of(shape))};
    has_fingerprints = true;
  }

  bool has_buffer() const {
    return requested_bytes != 0 || allocated_bytes != 0 || allocation_id != 0 || address != 0 || !allocator.empty();
  }
  bool has_valid_sizes() const { return is_valid_size(requested_bytes) && is_valid_size(allocated_bytes); }
};

struct RecordCounts {
  int64_t memory_records = 0;
  int64_t trace_events = 0;
  int64_t tensor_allocations = 0;
  int64_t traced_allocations = 0;

  void add(const Record& record) {
    if (family_of(record.kind) == RecordFamily::kMemory) ++memory_records;
    if (family_of(record.kind) == RecordFamily::kTrace) ++trace_events;
    if (record.kind == RecordKind::kTensorAllocation) ++tensor_allocations;
    if (record.kind == RecordKind::kTraceAllocation) ++traced_allocations;
  }
  void add(const RecordCounts& more) {
    memory_records += more.memory_records;
    trace_events += more.trace_events;
    tensor_allocations += more.tensor_allocations;
    traced_allocations += more.traced_allocations;
  }
};

// What an input turned out to hold.
struct ReadResult {
  bool has_lines = false;   // It is text, with the program's own output among the records.
  bool is_profile = false;  // Its step boundaries are the profiler's.
  int64_t memory_records = 0;
  int64_t trace_events = 0;
  int64_t agent_samples = 0;  // Of host memory. With them, a recording is of use even without records.
  bool has_failures = false;  // Or warnings that are not failures.
  bool has_folds = false;
  // The error for a command that finds nothing to work on: why, and what to do about it.
  std::string explanation_if_empty;
  // Text without records can still be a job's log, in which nothing failed. Other empty input cannot.
  bool is_log = true;

  void count(std::span<const Record> records) {
    for (const Record& record : records) {
      const RecordFamily family = family_of(record.kind);
      if (family == RecordFamily::kMemory) ++memory_records;
      if (family == RecordFamily::kTrace) ++trace_events;
    }
  }

  int64_t all_records() const { return memory_records + trace_events; }
  bool shows_memory() const { return all_records() + agent_samples > 0 || has_folds; }
  bool empty() const { return !shows_memory() && !has_failures; }
};

}  // namespace mlog
