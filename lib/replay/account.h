#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/hash_map.h"
#include "replay/buffer.h"

namespace mlog {

// An allocator's figures during one span. A span in which nothing happened to it has none.
struct Segment {
  SpanIndex span;
  Bytes start;
  Bytes peak;
  Bytes allocated;
  int64_t highest_id_before;
};

// What a call did after later spans had begun.
struct Overrun {
  Bytes allocated = 0;
  Bytes peak_in_last_span = 0;  // The level reached in the span of its last record, up to that record.
};

// How much of an allocator's id sequence the log shows.
struct IdCensus {
  int64_t seen = 0;  // Allocated or inferred.
  int64_t inferred = 0;
  int64_t consecutive = 0;
  int64_t round_jumps = 0;  // To 200, or 301.
  int64_t lowest = 0;       // Of the allocated ids.
  int64_t highest = 0;
  int64_t previous = 0;
  int64_t unmatched_frees = 0;
  int64_t without_id = 0;
  Bytes kernel_bytes_without_id = 0;
  int64_t gaps = 0;
  int64_t collisions = 0;
};

// The books of one allocator.
struct Account {
  Bytes live = 0;
  Bytes peak = 0;
  Time peak_time = 0;
  SpanIndex peak_span = 0;
  SpanIndex peak_owner = 0;      // Of the buffer that set it.
  bool peak_carried_in = false;  // The peak window began at its highest.
  std::optional<Bytes> reported_peak;
  bool has_buffers = false;  // With ids. Otherwise its peak is unknown.
  bool traced = false;
  int64_t estimated_sizes = 0;
  int64_t allocations = 0;
  Bytes allocated = 0;
  std::array<Bytes, 7> allocated_under_special_id{};  // By minus the step id.
  IdCensus ids;
  std::vector<Segment> segments;
  IntegerMap<SpanIndex, Overrun> overruns;

  // Whether most of what its kernels allocate cannot be followed, so that neither peak nor leaks can be vouched for.
  bool mostly_without_ids() const { return ids.kernel_bytes_without_id * 2 > allocated; }
  std::optional<Bytes> known_peak() const { return has_buffers ? std::optional(peak) : std::nullopt; }
};

}  // namespace mlog
