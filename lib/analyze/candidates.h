#pragma once

#include <span>
#include <vector>

#include "analyze/run_clock.h"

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

}  // namespace mlog
