#pragma once

#include "base/dtype.h"
#include "base/sizes.h"
#include "replay/level_history.h"
#include "replay/names.h"
#include "replay/span.h"

namespace mlog {

enum class Origin : uint8_t {
  kTensor,
  kRaw,
  kInferred,  // Known only from an output record.
  kUnnamed,   // Known only from the allocator's trace.
  kUnsized,   // Known only from its free.
};

using SiteIndex = uint32_t;

struct Buffer {
  int64_t id = 0;
  Bytes bytes = 0;
  Bytes requested = 0;
  uint64_t address = 0;
  Time born = 0;
  Time freed = kNever;
  SpanIndex owner = 0;  // The call that made it, or else the span in which it was made.
  SpanIndex freed_span = 0;
  SiteIndex site = 0;
  AllocatorId allocator = AllocatorId::kNone;
  KernelId kernel = KernelId::kNone;
  KernelId later_name = KernelId::kNone;
  ShapeId shape = ShapeId::kNone;
  Dtype dtype = Dtype::kUnknown;
  Origin origin = Origin::kTensor;
  int8_t special_step_id = 0;  // -1 to -6, or 0.
  bool free_logged = false;
  bool superseded = false;  // Not freed: it goes on under a corrected size.

  bool live_at(Time time) const { return born <= time && time < freed; }
};

// A kernel on an allocator.
struct Site {
  AllocatorId allocator = AllocatorId::kNone;
  KernelId kernel = KernelId::kNone;
  Bytes live = 0;
  Bytes requested = 0;
  int64_t buffers = 0;
  Bytes peak = 0;
  Time peak_time = 0;
  bool changed = false;  // Since the last point of its history.
  LevelHistory history{};
};

// Where the replay stands after a change.
struct Moment {
  Time time;
  SpanIndex span;
  SpanIndex last_possible_step;
  int64_t time_micros;
  Bytes live_bytes;  // Of the buffer's allocator.
};

// Follows a replay one change at a time, for reports that need more than the finished Run keeps.
class BufferObserver {
 public:
  virtual ~BufferObserver() = default;
  virtual void on_allocate(const Buffer& buffer, const Moment& moment) = 0;
  virtual void on_free(const Buffer& buffer, const Moment& moment) = 0;
  // A traced buffer got its name, or a better size.
  virtual void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) = 0;
  // An allocation without an id, which no free can match.
  virtual void on_untracked(const Buffer& /*buffer*/) {}
  // What was seen so far belongs to a run that is not analysed.
  virtual void on_next_run() {}
};

}  // namespace mlog
