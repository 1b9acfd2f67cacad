// Finds where one run ends and the next begins, and notices processes that write at once. One low id may be a collision
// or a slow thread, so events are held back until the next ids settle it.
#pragma once

#include <utility>
#include <vector>

#include "base/containers.h"
#include "replay/events/event.h"
#include "replay/events/traced_pool.h"

namespace mlog {

// The allocation ids of the last few thousand events, in fixed memory: a newer id takes an older one's slot.
class RecentIds {
 public:
  static constexpr int64_t kRemembered = 4096;

  bool contains(const Event& event) const { return slots_[fingerprint(event) % kRemembered] == fingerprint(event); }
  void add(const Event& event) { slots_[fingerprint(event) % kRemembered] = fingerprint(event); }
  // A new salt does it without touching the slots, as a log may hold very many runs.
  void forget_all() { salt_ += uint64_t{1} << 32; }

 private:
  uint64_t fingerprint(const Event& event) const {
    return static_cast<uint64_t>(event.id) + (salt_ + event.allocator.index) * kOddMultiplier;
  }

  std::vector<uint64_t> slots_ = std::vector<uint64_t>(kRemembered);
  uint64_t salt_ = 0;
};

class RunSplitter {
 public:
  // True for most events: nothing is in doubt, and the caller gives this one to the current run itself.
  bool lets_through(const Event& event);
  void push(const Event& event);
  // Settles what is held back, on the evidence so far.
  void finish();
  // The events that were pushed and are no longer in doubt. To be called after each push() and finish().
  std::vector<Event> take_settled() { return std::exchange(settled_, {}); }
  // After finish(), where the run is known to end. Returns false if it has had no events, and so can be the next.
  bool end_run();

  void note_fold() { seen_.events = true; }

  // Whether the ids come from more than one counter. `collisions`: allocations under a live id.
  bool sees_several_processes(int64_t collisions) const;

 private:
  struct Counter {
    int64_t allocations = 0;
    int64_t lowest = 0;
    int64_t highest = 0;
    int64_t highest_in_last_run = 0;
    bool created = false;

    bool resumes_last_run(int64_t id) const;
  };

  // Of the current run.
  struct Seen {
    bool events = false;
    bool allocations = false;
    bool first_step_announced = false;
    bool special_step_ids = false;  // TensorFlow itself wrote the log.
    int64_t highest_step = 0;
    int64_t last_step_id = 0;
    int64_t steps = 0;
    int64_t repeated_ids = 0;
  };

  void forward_or_hold(const Event& event);
  bool suggests_next_run(const Event& event);
  bool confirms_next_run() const;
  void settle();
  void begin_next_run();
  void forget_run();
  void forward(const Event& event);
  void note(const Event& event);
  void note_addresses(const Event& event);
  void count_id(const Event& event);

  std::vector<Counter> counters_;  // By allocator.
  RecentIds recent_ids_;
  Seen seen_;
  std::vector<Event> held_;
  std::vector<Event> settled_;
  bool next_begins_run_ = false;
  size_t held_allocations_ = 0;
  int64_t allocations_ = 0;
  int64_t repeated_ids_ = 0;
  Regions regions_;
  Regions earlier_regions_;  // Of the run before this one.
  bool is_traced_ = false;
  bool earlier_run_resumed_ = false;
};

}  // namespace mlog
