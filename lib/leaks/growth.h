#pragma once

#include <optional>
#include <span>
#include <vector>

#include "leaks/trend.h"

namespace mlog {

// A buffer is stuck if it has outlived all that its group ever freed. A cache, a queue or an input pipeline has none,
// so stuck buffers show a leak through any noise.
struct StuckBuffers {
  Buffers buffers;
  int64_t steps = 0;  // Only those that arrive before this step are old enough to count.
};

// `stuck_before` is the clock's, for the group that the buffers share.
StuckBuffers stuck_among(Buffers buffers, int64_t stuck_before, const RunClock& clock);
// Those that arrived while the number in `levels` was still rising. A later one only took another's place.
Buffers added_while_filling(Buffers buffers, const Levels& levels, const RunClock& clock);

// Finds the buffers that a site is left with. Each list is in order of birth.
class Candidates {
 public:
  Candidates(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock);

  // Those never freed, and those from earlier steps that are live at the last step's final record.
  Buffers of(std::span<const SiteIndex> sites) const;
  // The same, unless most of the `level` that the sites held as `step` began is gone by then. The buffers at their
  // highest point then stand in.
  Buffers pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const;
  // What was made after the last step and is still held as the run's work ends, though it may be freed at exit.
  Buffers after_last_step(std::span<const SiteIndex> sites) const;

  // A buffer is in one row at most.
  void claim(const Buffers& buffers);
  Buffers unclaimed(Buffers buffers) const;

 private:
  size_t place_of(const Buffer* buffer) const { return static_cast<size_t>(buffer - all_.data()); }
  bool is_candidate(const Buffer& buffer) const;
  bool is_held_to_the_end(const Buffer& buffer) const;
  template <typename Predicate>
  Buffers gather(std::span<const SiteIndex> sites, Predicate is_wanted) const;

  const Steps& steps_;
  const std::deque<Site>& sites_;
  const RunClock& clock_;
  std::span<const Buffer> all_;
  std::vector<bool> claimed_;  // By place among them.
  std::vector<Buffers> kept_;  // By site.
};

Bytes total_bytes(std::span<const Buffer* const> buffers);

// Whether one group of buffers grows, taken by itself. docs/verdicts.md gives the rules in words.

// The three ways of looking at a group.
enum class Measure : uint8_t {
  kStuckBytes,
  kBytes,
  kBuffers,  // Their number, which is steady where their sizes are not.
};

struct Growth {
  Climb climb;
  Measure measure = Measure::kBytes;
  bool is_sure = false;       // Otherwise it has risen, but there is doubt that it goes on.
  bool gains_buffers = true;  // Otherwise its buffers get larger.
  int64_t steps = 0;          // That the climb was sought in: fewer than the run's, if the pile is released after them.
  Series bytes{};
};

// By whichever measure is surest. Nothing if the group is level.
std::optional<Growth> find_growth(const Levels& levels, const StuckBuffers& stuck, const RunClock& clock);
// By the stuck buffers alone.
std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock);

// Whether a rise that is not sure is only that of a cache: the pile has stopped gaining buffers, and new ones go on
// taking the place of old ones.
bool is_filled_cache(const Growth& growth, const Buffers& pile, const Levels& levels, const RunClock& clock);

}  // namespace mlog
