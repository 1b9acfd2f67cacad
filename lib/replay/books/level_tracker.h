#pragma once

#include <deque>
#include <vector>

#include "base/containers.h"
#include "model/buffer.h"

namespace mlog {

// Keeps the histories of any number of sets of buffers. Its work at a step is in proportion to the sets that changed.
class LevelTracker {
 public:
  using Set = uint32_t;

  // They are numbered from 0.
  Set add_set();
  // Returns what the set now holds.
  Bytes add(Set set, const Buffer& buffer);
  void remove(Set set, const Buffer& buffer);

  // A span begins that could be a step.
  void begin_step(SpanIndex span);
  void end_stretch(uint32_t stretch);
  // Each two stretches so far become one.
  void join_stretches();

  // In the order of the sets, each once.
  Histories take_next();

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

}  // namespace mlog
