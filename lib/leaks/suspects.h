#pragma once

#include <map>
#include <vector>

#include "leaks/growth.h"
#include "leaks/leak_site.h"
#include "model/names.h"

namespace mlog {

// A group of buffers that has risen.
struct Suspect {
  GroupedBy grouped_by = GroupedBy::kKernel;
  Growth growth;
  Buffers pile;  // Oldest first; never empty.
  Series held;
  std::vector<SiteIndex> sites;  // Whose rise this is.
};

// Groups one allocator's buffers in each of the ways that growth is sought in.
class SuspectFinder {
 public:
  using Sites = std::vector<SiteIndex>;

  SuspectFinder(const std::deque<Site>& sites, const RunClock& clock, const Candidates& candidates)
      : sites_(sites), clock_(clock), candidates_(candidates) {}

  // Single sites, and the families of those whose names differ only in their numbering, or that have none.
  std::vector<Suspect> by_name(const Sites& sites, const Names& names) const;
  std::vector<Suspect> by_line(const Sites& sites, const Names& names) const;
  std::optional<Suspect> of_one_size(const StuckBuffers& stuck) const;
  std::optional<Suspect> of_rare_kernels(Sites sites) const;
  std::optional<Suspect> of_allocator(const Sites& sites) const;

  // The part of its pile at the end that each site added while it was gaining buffers.
  Buffers lasting_additions(const Sites& sites) const;

 private:
  void add_family(const Sites& members, std::vector<Suspect>& suspects) const;
  std::optional<Suspect> of_sites(GroupedBy grouped_by, const Sites& sites) const;
  std::optional<Suspect> of_growth(GroupedBy grouped_by, std::optional<Growth> growth, const Sites& sites,
                                   const Levels& levels) const;
  std::optional<Suspect> allow_for_set_up(Suspect suspect) const;
  StuckBuffers stuck_at(const Sites& sites) const;
  Levels levels_of(const Sites& sites) const;

  const std::deque<Site>& sites_;
  const RunClock& clock_;
  const Candidates& candidates_;
};

// What the allocator's totals say of a pile that has risen.
enum class TotalsSay : uint8_t {
  kHandOver,  // It only replaces other buffers.
  kUnclear,
  kGrowth,
};

// Holds the parts to the whole: a pile is growth only if the allocator has more for it, and no rise counts twice.
class AllocatorTotals {
 public:
  AllocatorTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator);

  const Levels& whole() const { return whole_; }
  std::vector<StuckBuffers> stuck_by_size(const Buffers& buffers) const;

  TotalsSay compare_with(const Buffers& pile, const Growth& growth) const;
  // The pile is growth, and so explains that much of the rise in its sizes.
  void count_as_explained(const Buffers& pile);

 private:
  const Histories& histories_of(SizeBand size) const { return sizes_.at({allocator_, size}); }
  bool whole_stands_still(const Growth& growth) const;

  const RunClock& clock_;
  const SizeHistories& sizes_;
  AllocatorId allocator_;
  Levels whole_;
  std::map<SizeBand, std::map<int64_t, Bytes>> explained_;  // By the step in which it arrived.
};

}  // namespace mlog
