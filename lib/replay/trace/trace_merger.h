#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/names.h"
#include "replay/event.h"
#include "replay/trace/event_queue.h"
#include "replay/trace/id_count.h"
#include "replay/trace/kernel_buffers.h"
#include "replay/trace/regions.h"
#include "replay/trace/traced_pool.h"

namespace mlog {

// Makes one stream of allocations and frees out of the allocator's trace and the memory records.
//
// The trace sees every buffer, but has no names, no chunk sizes, and no address on a free. So for a traced
// allocator the trace decides when bytes come and go, and records only add to it: a name and the exact size
// for an allocation, and for a free, which buffer it is. Events wait in a short queue, so that the record
// that follows an allocation can still fill it in.
class TraceMerger {
 public:
  TraceMerger(Names& names, EventSink& sink) : names_(names), queue_(sink) {}

  void push(const Event& event);
  // Lets through the events that wait only to fill a batch.
  void catch_up() { queue_.release_due(); }
  // Lets through those that are held back, too. No more may follow.
  void finish();

 private:
  struct Pool {
    bool traced = false;
    IdCount ids;
    int64_t allocations = 0;
    TracedPool buffers;
    KernelBuffers kernels{buffers};
    Regions regions;
    std::vector<int64_t> announced_frees;  // Ids from records, whose trace line is still to come.
  };

  enum class Certainty : uint8_t { kKnown, kGuessed };

  Pool& pool_of(AllocatorId allocator);
  static std::unique_ptr<Pool> make_pool();
  bool merge(Pool& pool, const Event& event);
  void follow_thread(const Event& event);
  static void announce_free(Pool& pool, const Event& record);
  static std::optional<Bytes> free_space_at(uint64_t address, std::optional<uint64_t> end, const TracedBuffer* next);
  void allocate(Pool& pool, const Event& event);
  const TracedBuffer* make_room(TracedPool& buffers, const Event& event);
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
  KernelId label_for(Bytes requested);

  Names& names_;
  EventQueue queue_;
  std::vector<std::unique_ptr<Pool>> pools_;  // By allocator.
  IntegerMap<Bytes, KernelId> labels_;
};

}  // namespace mlog
