// Makes one stream of allocations and frees out of the allocator's trace and the memory records.
//
// The trace sees every buffer, but has no names, no chunk sizes, and no address on a free. So for a traced
// allocator the trace decides when bytes come and go, and records only add to it: a name and the exact size
// for an allocation, and for a free, which buffer it is. Events wait in a short queue, so that the record
// that follows an allocation can still fill it in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <new>
#include <optional>
#include <span>
#include <vector>

#include "base/containers.h"
#include "model/names.h"
#include "replay/events/event.h"
#include "replay/events/traced_pool.h"

namespace mlog {

struct Fold;
struct FoldedBuffer;

// By allocator and address.
using TracedBuffers = std::map<std::pair<AllocatorId, uint64_t>, TracedBuffer>;

// Holds the latest events back, so that what follows one can still change it. It passes the others on in batches.
class EventQueue {
 public:
  // A buffer's record follows its trace line at once, but other threads' lines may come between.
  static constexpr Ordinal kHeldEvents = 1024;

  // Until this is called, events wait only to fill a batch.
  void begin_to_hold() { held_ = kHeldEvents; }
  void cease_to_hold() { held_ = 0; }
  bool holds() const { return held_ > 0; }

  // Returns the copy in the queue, which stays in place until the next push.
  Event& push(const Event& event) { return *new (next_place()) Event(event); }
  // For an event to be made in. Copying one that was only just made stalls the processor, and costs an eager job's
  // replay a tenth.
  void* next_place() {
    if (next_ - released_ > mask_) grow();
    return &ring_[next_++ & mask_];
  }

  Ordinal next_position() const { return next_; }
  // Null if the event at this position is no longer held, or is not about the buffer with this key.
  Event* still_held(Ordinal position, int64_t key) {
    const Ordinal age = next_ - position;
    if (age == 0 || age > kHeldEvents) return nullptr;
    Event& event = ring_[position & mask_];
    if (event.id != key) return nullptr;
    return &event;
  }

  bool has_batch() const { return next_ - released_ >= held_ + kBatchSize; }
  // Takes out the oldest of those that are not held. Empty once there are no more.
  std::span<Event> take_due();

 private:
  // The processor foresees a stage's branches better when it runs for many events in a row.
  static constexpr Ordinal kBatchSize = 256;

  void grow();

  std::vector<Event> ring_{Event{}};  // Its size is a power of two, so that positions may wrap around.
  Ordinal mask_ = 0;                  // That size, less one.
  Ordinal held_ = 0;
  Ordinal next_ = 0;
  Ordinal released_ = 0;
};

// The trace has no ids, but the allocator gives them out in order, so they can be counted. A thread may write its line
// well after it drew its id, and a record then shows that the count is behind.
class IdCount {
 public:
  // A larger difference between a record and the count is no slow thread: the count itself is off.
  static constexpr int64_t kLost = 256;

  // For the next line of the trace. Both take 0 where the log has no thread ids.
  int64_t next(uint32_t thread);
  // A record has `real`, which the count has not reached, for the buffer that was given `counted`.
  void run_ahead(int64_t counted, int64_t real, uint32_t thread);
  void restart_at(int64_t id);

  int64_t last() const { return last_; }

 private:
  int64_t last_ = 0;
  // Without threads: the ids that records claimed, each with the one that is given out in its place.
  std::map<int64_t, int64_t> traded_;
  // With them: the ids that were passed over, each with the thread that is known not to have it.
  std::map<int64_t, uint32_t> passed_over_;
};

class TraceMerger {
 public:
  explicit TraceMerger(const Names& names) : names_(names) {}

  void push(const Event& event);
  // What comes out, as EventQueue has it.
  bool has_batch() const { return queue_.has_batch(); }
  std::span<Event> take_due() { return queue_.take_due(); }
  // Makes those due that are held back. No more may follow.
  void finish();

  // As things stand after the last event that was pushed.
  TracedBuffers save(Fold& fold) const;
  // After finish(), and then more events may follow. The second takes the buffers in order of birth, with how many are
  // `newer`, and returns their keys.
  void restore(const Fold& fold);
  int64_t restore(const FoldedBuffer& folded, size_t newer);

 private:
  struct Pool {
    bool traced = false;
    IdCount ids;
    int64_t allocations = 0;
    TracedPool buffers;
    KernelBuffers kernels;
    Regions regions;
    std::vector<int64_t> announced_frees;  // Ids from records, whose trace line is still to come.
  };

  enum class Certainty : uint8_t { kKnown, kGuessed };

  bool merge(Pool& pool, const Event& event);
  void follow_thread(const Event& event);
  static void announce_free(Pool& pool, const Event& record);
  static std::optional<Bytes> free_space_at(uint64_t address, std::optional<uint64_t> end, const TracedBuffer* next);
  void allocate(Pool& pool, const Event& event);
  TracedPool::Neighbours make_room(TracedPool& buffers, const Event& event);
  void move_aside(TracedPool& buffers, TracedBuffer& buffer, const Event& event);
  void release(Pool& pool, const Event& event);
  static TracedBuffer* take_announced(Pool& pool, Bytes requested);
  static TracedBuffer* take_swapped(Pool& pool, Bytes requested);
  void apply_record(Pool& pool, const Event& record);
  TracedBuffer* revive(TracedPool& buffers, TracedBuffer& guessed, const Event& record);
  Event* learn_from(Pool& pool, const Event& record, TracedBuffer& buffer);
  static void adopt_id(Pool& pool, const Event& record, TracedBuffer& buffer);
  void mend_guess(TracedPool& buffers, TracedBuffer& freed, TracedBuffer& survivor, const Event& cause,
                  Certainty certainty);
  void confirm_free(TracedPool& buffers, TracedBuffer& guessed, const Event& cause);
  void resize(const TracedPool& buffers, TracedBuffer& buffer, Bytes bytes, const Event& cause);
  void emit_size(int64_t key, Bytes bytes, const Event& cause);
  void emit_free(int64_t key, const Event& cause, Certainty certainty);

  const Names& names_;
  EventQueue queue_;
  std::vector<Pool> pools_;  // By allocator.
  bool has_seen_kernels_ = false;
};

}  // namespace mlog
