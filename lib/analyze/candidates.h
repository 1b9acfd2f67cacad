#pragma once

#include <span>
#include <vector>

#include "analyze/run_clock.h"

namespace mlog {

// Buffers that have outlived all that their site ever freed. A cache, a queue or an input pipeline has none, so they
// show a leak through any noise.
struct StuckBuffers {
  Buffers buffers;
  int64_t steps = 0;  // Only buffers that arrive before this step are old enough to tell.

  void add(const StuckBuffers& more);
};

// Finds the buffers that a site is left with. Each list is in order of birth.
class Candidates {
 public:
  Candidates(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock);

  // Those never freed, and those from earlier steps that are live at the last step's final record.
  Buffers of(std::span<const SiteIndex> sites) const;
  // The same, unless most of the `level` that the sites held as `step` began is gone by then. The buffers at their
  // highest point then stand in.
  Buffers pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const;
  StuckBuffers stuck_at(SiteIndex site, const Levels& levels) const;

 private:
  bool is_candidate(const Buffer& buffer) const;
  template <typename Predicate>
  Buffers gather(std::span<const SiteIndex> sites, Predicate is_wanted) const;

  const Steps& steps_;
  const std::deque<Site>& sites_;
  const RunClock& clock_;
  std::vector<Buffers> kept_;  // By site.
};

Bytes total_bytes(std::span<const Buffer* const> buffers);

}  // namespace mlog
