// How much each site, and each size of buffer, held as the run went on: what a verdict on a leak rests on. Only changes
// are kept in a history, and a long one is made coarser, so memory does not grow with sites times steps.
#pragma once

#include <deque>
#include <vector>

#include "base/containers.h"
#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

struct Fold;
struct FoldedLevels;

void lower_to(LevelPoint& point, const LevelPoint& other);

// A point replaces one at the same place. When the history is full, it is thinned to the lowest level of every few
// steps.
void record_level(History& history, const LevelPoint& point);
// Makes the recent part of a thinned history as coarse as the rest, so that its noise is not mistaken for a rise.
void even_out(History& history, uint32_t last_tick);
// Joins each two neighbouring places into one, with the lower level.
void join_pairs(History& history);

// Keeps the histories of any number of sets of buffers. Its work at a step is in proportion to the sets that changed.
class LevelTracker {
 public:
  using Set = uint32_t;

  // They are numbered from 0.
  Set add_set();
  // Returns what the set now holds.
  Bytes add(Set set, const Buffer& buffer);
  // `life` is in spans.
  void remove(Set set, const Buffer& buffer, uint32_t life);

  // A span begins that could be a step.
  void begin_step(SpanIndex span);
  void end_stretch(uint32_t stretch);
  // Each two stretches so far become one.
  void join_stretches();

  // In the order of the sets, each once.
  Histories take_next();

  uint32_t tick() const { return tick_; }
  FoldedLevels save(Set set) const;
  // It must already hold its buffers.
  void restore(Set set, const FoldedLevels& levels, uint32_t tick);

 private:
  struct Level {
    Bytes requested = 0;
    Bytes held = 0;
    int64_t buffers = 0;
  };

  struct Tracked {
    Level now;
    Level lowest;  // In this stretch.
    uint32_t longest_life_in_spans = 0;
    uint32_t longest_life_in_events = 0;
    bool changed_in_step = false;
    bool changed_in_stretch = false;  // Always, if it changed in the step. That saves a test for each buffer.
  };

  Tracked& touch(Set set) {
    Tracked& tracked = sets_[set];
    if (!tracked.changed_in_step) list_as_changed(set);
    return tracked;
  }
  void list_as_changed(Set set);

  GrowingArray<Tracked> sets_;
  std::deque<Histories> histories_;  // By set.
  std::vector<Set> changed_in_step_;
  std::vector<Set> changed_in_stretch_;
  uint32_t tick_ = 0;
};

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
  void save(Fold& fold) const;
  // The first gives the fold's sites their indexes here. The second follows once the live buffers have been added.
  std::vector<SiteIndex> add_sites_of(const Fold& fold);
  void restore(const Fold& fold);
  // For a buffer that was freed in a fold.
  void note_size_of(const Buffer& buffer) { size_of(buffer, sites_[buffer.site]); }

  // Fills in the sites and the sizes.
  void finish(Lifetimes& lifetimes);

 private:
  struct TrackedSite {
    SiteKey key;
    LevelTracker::Set last_size = 0;  // Most sites make one size. Not looking it up saves 1% of the instructions.
    Bytes last_requested = -1;
    Bytes peak = 0;
    Time peak_time = 0;
  };

  struct KeyHash {
    size_t operator()(const SiteKey& key) const {
      return IntegerHash()(pair_key(key.allocator.index, key.kernel.index) ^ (key.place.index * kOddMultiplier));
    }
  };

  SiteIndex add_site(const SiteKey& key);
  LevelTracker::Set size_of(const Buffer& buffer, TrackedSite& site);
  void look_up_size(const Buffer& buffer, TrackedSite& site);
  LevelTracker::Set set_of_size(AllocatorId allocator, SizeBand size);
  void begin_stretch(Time now);

  GrowingArray<TrackedSite> sites_;
  tsl::robin_map<SiteKey, SiteIndex, KeyHash> by_key_;
  LevelTracker site_levels_;
  std::vector<std::pair<AllocatorId, SizeBand>> sizes_;
  IntegerMap<uint64_t, LevelTracker::Set> size_by_key_;
  LevelTracker size_levels_;
  SpanNumbers span_numbers_;
  std::vector<Time> stretch_starts_{0};
  int64_t stretch_length_ = 1;
  int64_t allocations_in_stretch_ = 0;
};

}  // namespace mlog
