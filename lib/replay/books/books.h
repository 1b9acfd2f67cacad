#pragma once

#include <vector>

#include "model/account.h"
#include "model/buffer.h"
#include "replay/books/departed_buffers.h"
#include "replay/books/id_counter.h"
#include "replay/books/peak_tracker.h"
#include "replay/books/site_tracker.h"
#include "replay/books/span_log.h"
#include "replay/replay_options.h"
#include "replay/steps/span_tracker.h"

namespace mlog {

enum class PeakTime : uint8_t { kNow, kEarlier };

// Hands each change that the ledger finds to the aggregators that it concerns, and to the observers.
class Books {
 public:
  Books(const Names& names, const BookOptions& options, const SpanTracker& spans, Slots<Buffer>& slots)
      : options_(options), counted_kernels_(options.counted_kernels, names), spans_(spans), departed_(slots) {}

  void begin_event(const Position& position);
  void end_event();
  const Position& position() const { return now_; }

  IdCounter& ids(AllocatorId allocator) { return of(allocator).ids; }
  Bytes live(AllocatorId allocator) { return of(allocator).level.live(); }
  SiteIndex site_of(const Buffer& buffer);

  // Every allocation, with an id or without.
  void on_allocation(const Buffer& buffer);
  void on_untracked(const Buffer& buffer);
  void on_traced(AllocatorId allocator, bool size_is_estimated);
  void on_inferred(AllocatorId allocator, int64_t id);
  void on_unmatched_free(AllocatorId allocator, int64_t id);
  void on_unmatched_trace_free(AllocatorId allocator);
  void on_region(AllocatorId allocator, Bytes bytes);
  void on_reported_peak(AllocatorId allocator, Bytes bytes, PeakTime time);

  // A buffer with an id begins, ends or changes.
  void on_open(const Buffer& buffer);
  void on_release(const Buffer& buffer);
  void on_amend(const Buffer& before, const Buffer& after);
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor);
  void on_later_name(const Buffer& buffer, KernelId name);

  const std::vector<Time>& stretch_starts() const { return sites_.stretch_starts(); }
  // Fills in the accounts and the sites, and leaves in the slots only the departed buffers that are wanted.
  void close(Accounts& accounts, Lifetimes& lifetimes);

 private:
  struct AllocatorBooks {
    PeakTracker level;
    SpanLog spans{};
    IdCounter ids{};
    AllocationTotals totals{};
    std::optional<ReportedPeak> reported_peak{};
    PoolRegions regions{};
    bool has_buffers = false;
  };

  AllocatorBooks& of(AllocatorId allocator) {
    if (allocator.index >= allocators_.size()) [[unlikely]] {
      add_allocators_up_to(allocator);
    }
    return allocators_[allocator.index];
  }
  void add_allocators_up_to(AllocatorId allocator);
  // The same, with the current span begun in its log.
  AllocatorBooks& in_this_span(AllocatorId allocator);

  void count_in_step(const Buffer& buffer, Bytes bytes);
  void add(const Buffer& buffer);
  void remove(const Buffer& buffer);
  bool was_at_a_peak(const Buffer& buffer) const;
  bool may_be_wanted(const Buffer& buffer) const;
  void keep_if_wanted(const Buffer& freed);
  void keep_departed(const Buffer& buffer);
  void prune_departed();
  Moment moment(AllocatorId allocator) const;

  const BookOptions& options_;
  KernelFilter counted_kernels_;
  const SpanTracker& spans_;
  Position now_;
  std::vector<AllocatorBooks> allocators_;  // By AllocatorId.
  std::vector<AllocatorId> active_in_span_;
  SiteTracker sites_;
  DepartedBuffers departed_;
};

}  // namespace mlog
