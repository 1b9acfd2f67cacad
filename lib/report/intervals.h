// What each buffer is for, not at one moment as in a Composition, but at each of many.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "attribution/attribution.h"
#include "report/samples.h"

namespace mlog {

// Some like pieces that come and go together. A buffer begins a new interval when it takes over a variable.
struct Interval {
  uint32_t kind = 0;
  Time from = 0;          // The first sample at which they are live,
  Time until = 0;         // and the first at which they no longer are, or kNever.
  bool is_made = false;   // Their allocation is the event at `from`,
  bool is_freed = false;  // and their free that at `until`.
  int64_t count = 1;
};

// It points into itself and into the sampled buffers.
struct Intervals {
  Attribution attribution;
  std::vector<Piece> kinds{};  // One of all that have the same names, place, shape, size and role.
  std::vector<Interval> list{};
  // Matching the variables at every sample would have taken too long, so at some they are as they were a little before.
  bool variables_lag = false;
};

// How many buffers and variables may be looked at in all, to match them at the samples that need not be exact. It takes
// about a second.
constexpr int64_t kMatchingEffort = 4'000'000;

// At each window's first sample and at its highest, the pieces are those of compose(). Elsewhere their totals are, but
// that variables may lag outside the first window.
Intervals find_intervals(const SampledAllocator& sampled, const Run& run, const RoleJudge& judge,
                         int64_t effort = kMatchingEffort);

// An allocator's live bytes at some samples, by role and by band.

// Any way to part the kinds of some intervals into groups.
struct Banding {
  size_t band_count = 0;
  std::vector<uint8_t> band_of_kind;
};

// The listed intervals and the rest add up to the level at each sample, less its folded bytes.
struct MemoryCurve {
  using Changes = std::vector<Bytes>;  // For each sample, since the one before.

  std::vector<Interval> listed;  // Their times are the positions of samples, and `until` may be one past the last.
  int64_t unlisted = 0;          // Pieces.
  // Requested bytes. The rest is the role of padding, which is in no band.
  std::vector<Changes> rest_by_role;  // In the order of kRoles.
  std::vector<Changes> rest_by_band;
};

// `samples` must be among those that the intervals were found at. What is live at the highest of them is listed first,
// and then the largest.
MemoryCurve trace_curve(const Intervals& intervals, const Banding& banding, const std::vector<LevelSample>& samples,
                        size_t most_listed);

}  // namespace mlog
