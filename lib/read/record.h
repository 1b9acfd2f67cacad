// What every reader produces, whatever the format.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "base/sizes.h"

namespace mlog {

// No record or line may be longer.
constexpr size_t kMaxRecordBytes = 64 * kMiB;

// TensorFlow's step id for an allocation made outside any kernel.
constexpr int64_t kUnknownStepId = -6;
// -1 to -6 have fixed meanings, and are never steps.
constexpr bool is_special_step_id(int64_t id) { return id < 0 && id >= kUnknownStepId; }

enum class RecordKind : uint8_t {
  // TensorFlow's six memory records.
  kStep,
  kTensorAllocation,
  kTensorDeallocation,
  kTensorOutput,
  kRawAllocation,
  kRawDeallocation,
  // The allocator's trace.
  kTraceAllocation,
  kTraceFree,
  kTraceRegion,
  kTracePeak,
  kTraceCreation,
  // A marker line or profiler step. Its number, if it has one, is in step_id.
  kStepBoundary,
};

constexpr bool is_memory_record(RecordKind kind) { return kind <= RecordKind::kRawDeallocation; }
constexpr bool is_trace(RecordKind kind) { return !is_memory_record(kind) && kind != RecordKind::kStepBoundary; }

// The fields of all kinds side by side. As in the log, an absent field is 0 or empty.
// The views point into the reader's buffers, and last only for the call that delivers the record.
struct Record {
  RecordKind kind = RecordKind::kStep;
  bool has_shape = false;
  bool single_reference = false;
  bool deferred = false;
  bool numbered = false;
  Dtype dtype = Dtype::kUnknown;
  int32_t output_index = 0;
  int64_t step_id = 0;
  int64_t allocation_id = 0;
  Bytes requested_bytes = 0;  // Also num_bytes, and the size in a trace line.
  Bytes allocated_bytes = 0;
  uint64_t address = 0;
  int64_t time_micros = 0;
  std::string_view name{};  // The kernel, the operation or the step's handle.
  std::string_view allocator{};
  std::span<const int64_t> shape{};

  bool has_buffer() const {
    return requested_bytes != 0 || allocated_bytes != 0 || allocation_id != 0 || address != 0 || !allocator.empty();
  }
  bool has_valid_sizes() const { return is_valid_size(requested_bytes) && is_valid_size(allocated_bytes); }
};

}  // namespace mlog
