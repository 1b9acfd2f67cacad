#pragma once

#include <cstdint>
#include <limits>

#include "base/sizes.h"
#include "model/ids.h"

namespace mlog {

// The position of an event in its run, from 1.
using Time = int64_t;
constexpr Time kNever = std::numeric_limits<Time>::max();

struct TimeWindow {
  Time first = 0;
  Time last = kNever;

  bool contains(Time time) const { return time >= first && time <= last; }
};

using SpanIndex = uint32_t;
using FunctionIndex = uint32_t;
constexpr FunctionIndex kNoFunction = UINT32_MAX;

enum class SpanKind : uint8_t { kSetUp, kMarker, kSession, kCall, kDatasetCall, kIteration };

// Which calls are steps is known only at the end of the log. Until then, time is cut into spans: one begins
// at each marker, at each iteration that the agent reports, and at the first record of each step id. Figures are kept
// by span and summed into steps later.
struct Span {
  int64_t step_id = 0;  // For a marker, its number; for an iteration, its loop.
  Time first = 0;
  Time last = 0;            // Of its own records, which may fall in later spans.
  SpanIndex last_span = 0;  // The span that holds `last`.
  FunctionIndex function = kNoFunction;
  uint32_t kernel_runs = 0;
  uint32_t distinct_kernels = 0;
  SpanKind kind = SpanKind::kSetUp;
  bool announced = false;  // By a step record; for a marker, it has a number.
  bool runs_step_kernel = false;
};

// What kernels, eager ops and XLA have allocated. Constants and feeds are no part of it.
struct Work {
  int64_t allocations = 0;
  Bytes bytes = 0;

  Work operator+(const Work& more) const { return {allocations + more.allocations, bytes + more.bytes}; }
  Work operator-(const Work& less) const { return {allocations - less.allocations, bytes - less.bytes}; }
};

// What some calls have in common.
struct Function {
  KernelId sample;  // A kernel that the user may know it by.
  uint32_t kernels = 0;
  bool trains = false;
  bool only_prepares = false;  // It initialises variables, or carries input between devices.
  SpanIndex first_call = 0;
  SpanIndex last_call = 0;
  // The latest function before it whose kernels are mostly the same but for their numbering.
  FunctionIndex renumbers = kNoFunction;
  // The run's work up to its first call, up to the end of its last, and during its calls.
  Work work_before{};
  Work work_by_end{};
  Work work_inside{};
};

}  // namespace mlog
