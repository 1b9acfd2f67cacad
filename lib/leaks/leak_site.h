// A row of `memlog leaks`: some candidates, their verdict, and the evidence for it.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "leaks/growth.h"
#include "model/buffer.h"
#include "model/names.h"

namespace mlog {

enum class Verdict : uint8_t { kGrowing, kUndecided, kStable };

// Each belongs to one verdict.
enum class Reason : uint8_t {
  // Growing.
  kClimbs,
  kEqualRises,         // One holder gained as much in each of a few epochs.
  kFilledUntilKilled,  // A dataset's buffer, in a run that is too short for a trend.
  // Undecided.
  kTooShortToTell,
  kUnclearClimb,  // Too brief, noisy or slowing to be sure of.
  kLateRise,      // It rose in the second half of the run, and stopped.
  kNoFrees,       // It climbs, but most of its buffers are inferred, and their frees may just be unlogged.
  kAfterLastStep,
  kCacheOfUnknownSize,
  // Stable.
  kLevel,
  kHandOver,
  // It rises, and is stable all the same.
  kBounded,
  kBookkeeping,  // TensorFlow's own, or a figure for each epoch.
  kPrepared,     // By a loop before training.
  kGathered,     // By `predict` or a loop beside training, and then let go.
};

// What the buffers have in common.
enum class GroupedBy : uint8_t { kKernel, kName, kSize, kAllocator };

struct Evidence {
  // Step numbers, which a run that is judged over its allocations lacks. For a stable site, `since_step` is the step
  // since which it has been no higher, and `rise` what it gained for good after warm-up, by `last_rise_step`.
  std::optional<int64_t> since_step{};
  std::optional<int64_t> last_rise_step{};
  int64_t rises = 0;
  Bytes rise = 0;
  std::optional<int64_t> period{};
};

struct LeakSite {
  AllocatorId allocator;
  SiteKind kind = SiteKind::kKernel;
  GroupedBy grouped_by = GroupedBy::kKernel;
  std::vector<KernelId> kernels;
  std::optional<std::string> held_by;
  Reason reason = Reason::kLevel;
  Evidence evidence;
  Buffers buffers;  // The candidates, oldest first; never empty. They point into the lifetimes.
  Bytes bytes = 0;
  std::optional<Bytes> bytes_per_step;
  PhaseIndex loop = kNoPhase;  // That it grows with.
  std::optional<Bytes> bytes_per_iteration;
  std::optional<Bytes> bound;  // What it holds when it is full.
  bool gains_buffers = true;   // Otherwise its buffers get larger.
  std::optional<int64_t> released_at_step;
  std::vector<Series::Point> levels;  // For a growing site: the bytes that it held after each step, by its number.

  Verdict verdict() const;
  // Gives it a stable verdict, although it has risen.
  void excuse(Reason why);
  bool is_excused() const { return reason >= Reason::kBounded; }
  KernelId kernel() const { return kernels.front(); }
  // The one to describe it by: the newest of the size that holds the most.
  const Buffer& typical() const;
  // The line of its typical buffer, and the layer if all have the same.
  Place place(const Names& names) const;
};

// What they ask for, with the padding that every one has. What some get from a chunk too small to split is chance.
double lasting_bytes(const Buffers& pile);

struct Suspect;

// Turns buffers, and what was found about them, into a row with its figures.
class LeakRows {
 public:
  LeakRows(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock)
      : steps_(steps), sites_(lifetimes.sites), clock_(clock) {}

  // Growing or undecided.
  LeakSite of_suspect(const Suspect& suspect) const;
  LeakSite of_equal_rises(Buffers buffers) const;
  LeakSite of_late_pile(Buffers buffers) const;
  // The candidates of one site that are in no other row.
  LeakSite of_rest(Buffers buffers, bool is_hand_over) const;
  // Whether the agent saw which loop made it, so that it cannot be from one that went unjudged.
  bool is_in_phase(const Buffer& buffer) const;

 private:
  LeakSite of_buffers(Buffers buffers) const;
  std::optional<int64_t> release_step(const LeakSite& site, const Growth& growth) const;
  Evidence evidence_of_level(const Levels& levels) const;
  bool piles_up_after_the_steps(const Buffers& buffers) const;

  const Steps& steps_;
  const std::deque<Site>& sites_;
  const RunClock& clock_;
};

}  // namespace mlog
