#pragma once

#include <algorithm>
#include <bit>

#include "base/containers.h"
#include "replay/event.h"
#include "replay/trace/traced_buffer.h"

namespace mlog {

// Holds the latest events back, so that what follows one can still change it. It passes the others on in batches.
class EventQueue {
 public:
  // A buffer's record follows its trace line at once, but other threads' lines may come between.
  static constexpr Ordinal kHeldEvents = 1024;

  explicit EventQueue(EventSink& sink) : sink_(sink) { ring_.resize(kRingSize); }

  // Until this is called, events wait only to fill a batch.
  void begin_to_hold() { held_ = kHeldEvents; }
  bool holds() const { return held_ > 0; }

  // Returns the copy in the queue.
  Event& push(const Event& event) {
    if (next_ - released_ >= held_ + kBatchSize) release_due();
    return ring_[next_++ % kRingSize] = event;
  }

  Ordinal next_position() const { return next_; }
  // Null if the event at this position is no longer held, or is not about the buffer with this key.
  Event* still_held(Ordinal position, int64_t key) {
    const Ordinal age = next_ - position;
    if (age == 0 || age > kHeldEvents) return nullptr;
    Event& event = ring_[position % kRingSize];
    if (event.id != key) return nullptr;
    return &event;
  }

  // Passes on all that are not held.
  [[gnu::noinline]] void release_due() {
    while (next_ - released_ > held_) {
      const Ordinal start = released_ % kRingSize;
      const Ordinal count = std::min(next_ - released_ - held_, kRingSize - start);
      released_ += count;
      sink_.on_events({&ring_[start], count});
    }
  }

  void release_all() {
    held_ = 0;
    release_due();
  }

 private:
  // The processor foresees a stage's branches better when it runs for many events in a row.
  static constexpr Ordinal kBatchSize = 256;
  // A power of two, so that positions may wrap around.
  static constexpr Ordinal kRingSize = std::bit_ceil(kHeldEvents + kBatchSize);

  EventSink& sink_;
  GrowingArray<Event> ring_;
  Ordinal held_ = 0;
  Ordinal next_ = 0;
  Ordinal released_ = 0;
};

}  // namespace mlog
