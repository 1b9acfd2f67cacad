#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "model/names.h"
#include "replay/event.h"
#include "replay/trace/buffer_index.h"
#include "replay/trace/id_count.h"
#include "replay/trace/regions.h"

namespace mlog {

// Makes one stream of allocations and frees out of the allocator's trace and the memory records.
//
// The trace sees every buffer, but has no names, no chunk sizes, and no address on a free. So for a traced
// allocator the trace decides when bytes come and go, and records only add to it: a name and the exact size
// for an allocation, and for a free, which buffer it is. Events wait in a short queue, so that the record
// that follows an allocation can still fill it in.
class TraceMerger {
 public:
  TraceMerger(Names& names, EventSink& sink) : names_(names), sink_(sink) {}

  void push(const Event& event);
  void finish();

 private:
  struct Pool {
    bool traced = false;
    IdCount ids;
    int64_t allocations = 0;
    BufferIndex live;
    // Freed by guess, among several of one size. A later allocation confirms the guess or shows it wrong.
    BufferIndex guessed;
    Regions regions;
    std::vector<int64_t> announced_frees;  // Ids from records, whose trace line is still to come.
  };

  enum class Certainty : uint8_t { kKnown, kGuessed };

  Pool& pool_of(AllocatorId allocator);
  bool merge(Pool& pool, const Event& event);
  static void announce_free(Pool& pool, const Event& record);
  static std::optional<Bytes> free_space_at(const Pool& pool, uint64_t address);
  void allocate(Pool& pool, const Event& event);
  void make_room(Pool& pool, const Event& event);
  void release(Pool& pool, const Event& event);
  static const TracedBuffer* take_announced(Pool& pool, Bytes requested);
  static bool has_twin_beside(const Pool& pool, const TracedBuffer& buffer);
  static const TracedBuffer* take_swapped(Pool& pool, Bytes requested);
  void apply_record(Pool& pool, const Event& record);
  void revive_if_guessed(Pool& pool, const Event& record);
  Event* learn_from(Pool& pool, const Event& record, TracedBuffer& buffer);
  static void adopt_id(Pool& pool, const Event& record, TracedBuffer& buffer);
  void mend_guess(TracedBuffer& freed, TracedBuffer& survivor, const Event& cause, Certainty certainty);
  void confirm_free(const TracedBuffer& buffer, const Event& cause);
  void resize(TracedBuffer& buffer, Bytes bytes, const Event& cause);
  void emit_size(const TracedBuffer& buffer, const Event& cause);
  void emit_free(const TracedBuffer& buffer, const Event& cause, Certainty certainty);
  KernelId label_for(Bytes requested);
  Event* still_queued(uint64_t position);
  void enqueue(const Event& event);

  Names& names_;
  EventSink& sink_;
  std::vector<std::unique_ptr<Pool>> pools_;  // By allocator.
  IntegerMap<Bytes, KernelId> labels_;
  std::vector<Event> queue_;  // A ring, empty until the first traced allocation.
  uint64_t queued_ = 0;
  uint64_t released_ = 0;
};

}  // namespace mlog
