#pragma once

#include <map>
#include <tuple>

#include "replay/buffer_store.h"
#include "replay/event.h"
#include "replay/run.h"
#include "replay/span_tracker.h"

namespace mlog {

struct TimeWindow {
  Time first = 0;
  Time last = kNever;

  bool contains(Time time) const { return time >= first && time <= last; }
};

struct LedgerOptions {
  StepOptions steps{};
  TimeWindow peak_window{};                  // The allocators' peaks are sought only in this time.
  std::optional<Pattern> counted_kernels{};  // Only these count in a step's allocated bytes.
  std::vector<BufferObserver*> observers{};
};

// Matches the allocations of one run to its frees, and keeps the books.
class Ledger {
 public:
  Ledger(const Names& names, const LedgerOptions& options);

  void apply(const Event& event);

  size_t live_count() const { return live_.size(); }
  Time now() const { return now_; }
  SpanIndex current_span() const { return spans_.current(); }
  std::vector<Buffer> live_on(AllocatorId allocator) const { return live_.live_on(allocator); }
  int64_t overflowing_sizes() const { return overflowing_sizes_; }

  // Moves the accounts, sites, buffers, spans and steps into `run`.
  void close(Run& run);

 private:
  void allocate(const Event& event, SpanIndex owner);
  void output(const Event& event, SpanIndex owner);
  void free_tensor(const Event& event);
  void free_raw(const Event& event);
  void resize(const Event& event);

  bool admit(const Event& event);
  Buffer make_buffer(const Event& event, SpanIndex owner, Origin origin) const;
  void count_allocation(const Buffer& buffer);
  void open(int64_t key, Buffer buffer);
  void release(AllocatorId allocator, int64_t key, bool logged);
  void amend(Buffer& buffer, const Buffer& amended);
  void note_unmatched_free(const Event& event);
  void change_level(const Buffer& buffer, int sign);
  void note_overrun(SpanIndex owner);

  void begin_span();
  void begin_peak_window();
  void keep_departed(const Buffer& buffer);
  bool at_a_peak(const Buffer& buffer) const;
  void prune_departed();
  Account& account(AllocatorId allocator) { return grown_to(accounts_, allocator); }
  Segment& segment(AllocatorId allocator);
  SiteIndex site_of(AllocatorId allocator, KernelId kernel);
  Moment moment(AllocatorId allocator) const;

  const Names& names_;
  const LedgerOptions& options_;
  KernelFilter counted_kernels_;
  SpanTracker spans_;
  BufferStore live_;
  // Freed buffers that a report may still want. Keeping them beats copying the live set at each new peak.
  std::vector<Buffer> departed_;
  size_t prune_at_ = 0;
  std::vector<Account> accounts_;
  std::vector<AllocatorId> active_in_span_;
  std::deque<Site> sites_;
  IntegerMap<uint64_t, SiteIndex> site_by_key_;
  std::vector<SiteIndex> changed_sites_;
  std::map<std::tuple<AllocatorId, int64_t, KernelId>, int64_t> pending_deferred_frees_;
  Time now_ = 0;
  int64_t time_micros_ = 0;
  SpanIndex span_ = 0;
  uint32_t tick_ = 0;
  Bytes admitted_bytes_ = 0;
  int64_t overflowing_sizes_ = 0;
};

}  // namespace mlog
