// Turns buffers, and what was found about them, into a row with its figures.
#pragma once

#include "analyze/leak_site.h"
#include "analyze/suspects.h"

namespace mlog {

class LeakRows {
 public:
  LeakRows(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock)
      : steps_(steps), sites_(lifetimes.sites), clock_(clock) {}

  // Growing or undecided.
  LeakSite of_suspect(const Suspect& suspect) const;
  LeakSite of_late_pile(Buffers buffers) const;
  // The candidates of one site that are in no other row.
  LeakSite of_rest(Buffers buffers, bool is_hand_over) const;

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
