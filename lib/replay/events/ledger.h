// Follows the buffers of one run from allocation to free, by the rules in docs/figures.md. It tells the books of each
// change, and keeps no figures itself.
#pragma once

#include <map>
#include <tuple>

#include "replay/events/books.h"
#include "replay/events/buffer_store.h"
#include "replay/events/event.h"
#include "replay/events/trace_merger.h"
#include "tf/kernels.h"

namespace mlog {

class Ledger {
 public:
  Ledger(const Names& names, TraitsByKernel& traits, const BookOptions& options)
      : traits_(traits), books_(names, options) {}

  void apply(const Event& event, const Position& position);
  void set_running_call(RunningCall call) { running_call_ = call; }

  Books& books() { return books_; }
  int64_t overflowing_sizes() const { return overflowing_sizes_; }

  // The fold has the merger's buffers, and its guesses, which these join with the ledger's own.
  void save(Fold& fold, const TracedBuffers& traced);
  void restore(Fold& fold, TraceMerger& merger, const Position& end);

 private:
  BufferStore& live_buffers() { return books_.buffers(); }
  // Only the trace merger guesses, and its keys are small.
  static uint64_t key_of_guess(AllocatorId allocator, int64_t key) {
    return pair_key(allocator.index, static_cast<uint32_t>(key));
  }
  void allocate(const Event& event, Origin origin);
  void output(const Event& event);
  void free_tensor(const Event& event);
  void free_raw(const Event& event);
  void give_later_name(Buffer& buffer, KernelId name);
  void resize(Buffer& buffer, const Event& event);
  void mend_guess(const Event& event);

  bool stayed_in_one_kernel(const Buffer& freed) const;
  bool admit(Bytes bytes);
  Buffer make_buffer(const Event& event, Origin origin) const;
  void open(int64_t key, Buffer& buffer);
  // Both return the buffer as it ended. Only the first tells the books.
  Buffer release(int64_t key, Buffer& live, bool logged);
  Buffer end(int64_t key, Buffer& live, bool logged);

  TraitsByKernel& traits_;
  Books books_;
  // Freed by a guess that is not yet confirmed, by allocator and key.
  IntegerMap<uint64_t, Buffer> guessed_;
  std::map<std::tuple<AllocatorId, int64_t, KernelId>, int64_t> pending_deferred_frees_;
  RunningCall running_call_;
  // Of the buffers that graphs' kernels made: how many there were, and how many of them were output.
  int64_t made_in_graphs_ = 0;
  int64_t output_in_graphs_ = 0;
  Bytes admitted_bytes_ = 0;
  int64_t overflowing_sizes_ = 0;
};

}  // namespace mlog
