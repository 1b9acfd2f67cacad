// The books of each allocator. The replay keeps them by span, and they are summed into steps afterwards.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "base/sizes.h"
#include "model/names.h"
#include "model/steps.h"

namespace mlog {

struct AllocatorPeak {
  Bytes bytes = 0;
  Time time = 0;
  SpanIndex span = 0;
  SpanIndex owner = 0;      // Of the buffer that set it.
  bool carried_in = false;  // The window in which it was sought began at its highest.
  bool is_folded = false;   // It is in a folded step, so that only its size is known, and not its buffers.
};

struct AllocationTotals {
  int64_t count = 0;
  Bytes bytes = 0;
  std::map<int64_t, Bytes> bytes_by_special_step_id;
  int64_t estimated_sizes = 0;
  bool traced = false;
};

// How much of an allocator's id sequence the log shows.
struct IdCensus {
  int64_t seen = 0;  // Allocated or inferred.
  int64_t inferred = 0;
  int64_t consecutive = 0;
  int64_t round_jumps = 0;  // To 200, or 301.
  int64_t lowest = 0;       // Of the allocated ids.
  int64_t highest = 0;
  int64_t unmatched_frees = 0;
  int64_t without_id = 0;
  Bytes kernel_bytes_without_id = 0;
  int64_t collisions = 0;
};

// An allocator's figures during one span. A span in which nothing happened to it has none.
struct Segment {
  SpanIndex span;
  Bytes start;
  Bytes peak;
  Bytes allocated;
  int64_t highest_id_before;
  Bytes repeatable_peak = 0;
};

// What a call did after later spans had begun.
struct Overrun {
  Bytes allocated = 0;
  Bytes peak_in_last_span = 0;  // The level reached in the span of its last record, up to that record.
};

struct SpanHistory {
  std::vector<Segment> segments;
  IntegerMap<SpanIndex, Overrun> overruns;
};

// The allocator's own figure, from its trace, a dump or a profile.
struct ReportedPeak {
  Bytes bytes = 0;
  std::optional<SpanIndex> span{};  // Absent: it was reached at some unknown time before the log gave it.
};

// What the trace shows of an allocator's pool.
struct PoolRegions {
  int64_t count = 0;
  Bytes first = 0;
};

// The peak without what differs by chance between two runs of one job: padding, and the first few large arrays that
// came from Python, which a CPU copies only in some runs.
struct RepeatablePeak {
  AllocatorPeak requested;
  Bytes python_data = 0;  // The most of those that was seen at once.
};

struct Account {
  Bytes live = 0;
  bool has_buffers = false;  // With ids. Otherwise its peak is unknown.
  AllocatorPeak peak;
  std::optional<ReportedPeak> reported_peak;
  AllocationTotals totals;
  IdCensus ids;
  SpanHistory history;
  PoolRegions regions{};
  RepeatablePeak repeatable{};
  std::optional<Bytes> limit{};
  bool is_lower_bound = false;  // Much of its memory is not in the log, so the peak may be far too low.
  bool is_computed = false;     // From JAX's arrays and programs, since no allocator has logged anything.

  // Whether most of what its kernels allocate cannot be followed, so that neither peak nor leaks can be vouched for.
  bool mostly_without_ids() const { return ids.kernel_bytes_without_id * 2 > totals.bytes; }
  std::optional<Bytes> known_peak() const;
  std::optional<Bytes> reported_peak_bytes() const;
};

struct Accounts {
  std::vector<Account> all;           // By AllocatorId.
  std::vector<AllocatorId> reported;  // The ones that hold memory, highest peak first.

  const Account& operator[](AllocatorId allocator) const { return all[allocator.index]; }
  // Both look only at the reported ones.
  std::optional<AllocatorId> find(std::string_view name, const Names& names) const;
  std::vector<std::string> list_names(const Names& names) const;
};

struct SpanFigures {
  Bytes start = 0;
  Bytes peak = 0;
  Bytes allocated = 0;
};

// One allocator's figures for each step, in their order.
std::vector<SpanFigures> figures_by_step(const Steps& steps, const Account& account);
// The same for each span. A call is given the time until the next has begun and its own last record has passed.
std::vector<SpanFigures> figures_by_span(const Steps& steps, const Account& account);
// The highest level in each phase, with those inside it. Nothing for one that is not listed.
std::vector<std::optional<Bytes>> peaks_by_phase(const Steps& steps, const Account& account);

}  // namespace mlog
