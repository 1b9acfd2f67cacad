#pragma once

#include "read/record.h"
#include "replay/names.h"

namespace mlog {

enum class EventKind : uint8_t {
  // As in RecordKind.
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
  kStepBoundary,
  // Notices whose place among the records matters. `id` numbers them.
  kFailure,
  kCaptureStart,
  // A traced buffer turns out to have other `bytes`, or another `address`.
  kResize,
};
static_assert(index(EventKind::kStepBoundary) == index(RecordKind::kStepBoundary));

// A record with its names interned, so that it can be held back and copied freely.
struct Event {
  EventKind kind = EventKind::kStep;
  bool deferred = false;
  bool numbered = false;
  bool first_output = false;
  bool traced = false;  // `id` is a key made up by the trace merger; the real one is `traced_id`.
  bool estimated = false;
  AllocatorId allocator = AllocatorId::kNone;
  KernelId kernel = KernelId::kNone;
  ShapeId shape = ShapeId::kNone;
  Dtype dtype = Dtype::kUnknown;
  int64_t step_id = 0;
  int64_t id = 0;
  int64_t traced_id = 0;
  Bytes bytes = 0;
  Bytes requested = 0;
  uint64_t address = 0;
  int64_t time_micros = 0;

  bool is_allocation_record() const {
    return kind == EventKind::kTensorAllocation || kind == EventKind::kRawAllocation;
  }
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void on_event(const Event& event) = 0;
};

}  // namespace mlog
