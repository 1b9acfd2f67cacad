// Finds the groups of buffers that have risen. A leak may come from one kernel, from ever new names, or from no name at
// all, so one allocator's buffers are grouped in several ways. verdicts.h decides which of the groups are leaks.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "leaks/growth.h"
#include "leaks/leak_site.h"
#include "model/names.h"

namespace mlog {

// The buffers that a replay has kept, by site. A buffer is in one row at most.
class KeptBuffers {
 public:
  explicit KeptBuffers(const Lifetimes& lifetimes);

  const Buffers& at(SiteIndex site) const { return by_site_[site]; }
  std::span<const Buffer> born_in(TimeWindow window) const;
  bool is_free_to_claim(const Buffer& buffer) const;
  void claim(const Buffers& buffers);
  void give_back(const Buffers& buffers);
  Buffers unclaimed(Buffers buffers) const;

 private:
  size_t place_of(const Buffer* buffer) const { return static_cast<size_t>(buffer - all_.data()); }

  std::span<const Buffer> all_;
  std::vector<bool> claimed_;  // By place among them.
  std::vector<Buffers> by_site_;
};

// Finds the buffers that a site is left with, by one clock. Each list is in order of birth.
class Candidates {
 public:
  Candidates(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock, const KeptBuffers& kept)
      : steps_(steps), sites_(lifetimes.sites), clock_(clock), kept_(kept) {}

  // Those never freed, and those from earlier steps that are live at the last step's final record.
  Buffers of(std::span<const SiteIndex> sites) const;
  // The same, unless most of the `level` that the sites held as `step` began is gone by then. The buffers at their
  // highest point then stand in.
  Buffers pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const;
  // What was made after the last step and is still held as the run's work ends, though it may be freed at exit.
  Buffers after_last_step(std::span<const SiteIndex> sites) const;

 private:
  bool is_candidate(const Buffer& buffer) const;
  bool is_held_to_the_end(const Buffer& buffer) const;
  Buffers gather(std::span<const SiteIndex> sites, const std::function<bool(const Buffer&)>& is_wanted) const;

  const Steps& steps_;
  const std::deque<Site>& sites_;
  const RunClock& clock_;
  const KeptBuffers& kept_;
};

// A group of buffers that has risen.
struct Suspect {
  GroupedBy grouped_by = GroupedBy::kKernel;
  Growth growth;
  Buffers pile;  // Oldest first; never empty.
  Series held;
  std::vector<SiteIndex> sites;  // Whose rise this is.
};

// The largest is judged first, so that a leak's rise cannot pass for that of a smaller hand-over of the same size.
using LargestFirst = std::multimap<Bytes, Suspect, std::greater<>>;

void add_suspect(LargestFirst& suspects, Suspect suspect);

// Groups one allocator's buffers in each of the ways that growth is sought in.
class SuspectFinder {
 public:
  using Sites = std::vector<SiteIndex>;

  SuspectFinder(const std::deque<Site>& sites, const RunClock& clock, const Candidates& candidates)
      : sites_(sites), clock_(clock), candidates_(candidates) {}

  // Single sites, and the families of those whose names differ only in their numbering, or that have none.
  LargestFirst by_name(const Sites& sites, const Names& names) const;
  std::optional<Suspect> of_one_size(const StuckBuffers& stuck) const;
  // These two give only sure growth: a doubt about so wide a group is most often wrong.
  std::optional<Suspect> of_rare_kernels(Sites sites) const;
  std::optional<Suspect> of_allocator(const Sites& sites) const;

  // The part of its pile at the end that each site added while it was gaining buffers.
  Buffers lasting_additions(const Sites& sites) const;
  // Takes the job's state out of one kernel's pile that surely grows, and returns it.
  Buffers take_out_state(Suspect& suspect) const;

 private:
  std::optional<Suspect> of_sites(GroupedBy grouped_by, const Sites& sites, const StuckBuffers& stuck) const;
  std::optional<Suspect> allow_for_set_up(Suspect suspect) const;
  bool is_last_of_cycles(const Buffers& pile) const;
  int64_t stuck_before(const Sites& sites) const;
  StuckBuffers stuck_at(const Sites& sites) const;

  const std::deque<Site>& sites_;
  const RunClock& clock_;
  const Candidates& candidates_;
};

}  // namespace mlog
