// What the stages of a replay hand to each other.
#pragma once

#include <cstdint>
#include <type_traits>

#include "model/ids.h"
#include "model/record.h"
#include "model/steps.h"

namespace mlog {

// What the executor's lines show of an allocation or a free.
enum class ByExecutor : uint8_t { kNothing, kOutsideKernels, kMadeByKernel, kFreedByItsMaker };

// A record with its names interned, so that it can be held back and copied freely.
struct Event {
  RecordKind kind = RecordKind::kStep;
  bool deferred : 1 = false;
  bool numbered : 1 = false;
  bool first_output : 1 = false;
  bool traced = false;  // `id` is a key made up by the trace merger; the real one is `traced_id`.
  bool estimated = false;
  bool only_traced = false;  // No allocation record describes it. An output record may have named it.
  bool named_by_agent = false;
  ByExecutor by_executor = ByExecutor::kNothing;
  bool guessed = false;     // A traced free that may be another buffer's. A second free of the key confirms it.
  bool begins_run = false;  // It belongs to another run than the event before it.
  OpPhase phase = OpPhase::kUnknown;
  CallersId callers{};
  AllocatorId allocator{};
  KernelId kernel{};
  ShapeId shape{};
  PlaceId place{};
  BlockId block{};
  Dtype dtype{};
  uint32_t thread = 0;
  int64_t step_id = 0;
  // Of the buffer; for kFailurePlace, the failure's position; for kOpBegin, the site; for kKernelBegin, its InputsId.
  int64_t id = 0;
  int64_t traced_id = 0;  // For kWrongGuess, the key of the buffer that was not freed after all.
  Bytes bytes = 0;
  Bytes requested = 0;
  uint64_t address = 0;
  int64_t time_micros = 0;

  bool is_allocation_record() const {
    return kind == RecordKind::kTensorAllocation || kind == RecordKind::kRawAllocation;
  }
};

// An op or a function that Python is waiting on.
struct RunningCall {
  Time began = kNever;  // kNever: there is none, or no agent to tell.
  bool is_function = false;
};

}  // namespace mlog
