#pragma once

#include <vector>

#include "base/containers.h"
#include "model/buffer.h"
#include "replay/books/level_tracker.h"

namespace mlog {

// Sorts the buffers by site and by size, and keeps each site's highest point and the histories of both.
class SiteTracker {
 public:
  SiteIndex site_of(const SiteKey& key);

  // The buffer must have its site.
  void add(const Buffer& buffer, Time now);
  void remove(const Buffer& buffer);
  // A span begins that could be a step.
  void begin_step(SpanIndex span);
  // Before each allocation, as they are what a stretch is measured in.
  void count_allocation(Time now) {
    if (allocations_in_stretch_ == stretch_length_) begin_stretch(now);
    ++allocations_in_stretch_;
  }

  Time peak_time(SiteIndex site) const { return sites_[site].peak_time; }
  // When each stretch began. The last is not yet whole.
  const std::vector<Time>& stretch_starts() const { return stretch_starts_; }
  // Fills in the sites and the sizes.
  void finish(Lifetimes& lifetimes);

 private:
  struct TrackedSite {
    SiteKey key;
    LevelTracker::Set last_size = 0;  // Most sites make one size, so this saves looking it up.
    Bytes last_requested = -1;
    Bytes peak = 0;
    Time peak_time = 0;
  };

  struct KeyHash {
    size_t operator()(const SiteKey& key) const {
      return IntegerHash()(pair_key(key.allocator.index, key.kernel.index) ^ (key.place.index * kOddMultiplier));
    }
  };

  SiteIndex look_up_site(const SiteKey& key);
  LevelTracker::Set size_of(const Buffer& buffer, TrackedSite& site);
  void look_up_size(const Buffer& buffer, TrackedSite& site);
  void begin_stretch(Time now);

  GrowingArray<TrackedSite> sites_;
  std::vector<SiteIndex> last_site_;  // By kernel. Most kernels have only one.
  tsl::robin_map<SiteKey, SiteIndex, KeyHash> by_key_;
  LevelTracker site_levels_;
  std::vector<std::pair<AllocatorId, SizeBand>> sizes_;
  IntegerMap<uint64_t, LevelTracker::Set> size_by_key_;
  LevelTracker size_levels_;
  std::vector<Time> stretch_starts_{0};
  int64_t stretch_length_ = 1;
  int64_t allocations_in_stretch_ = 0;
};

}  // namespace mlog
