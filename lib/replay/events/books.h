// The figures of one run, allocator by allocator. Each is kept by a small aggregator that is fed one change at a time,
// and knows nothing of the log's rules.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "model/account.h"
#include "model/buffer.h"
#include "model/steps.h"
#include "replay/events/buffer_store.h"
#include "replay/events/event.h"
#include "replay/events/site_tracker.h"
#include "replay/replay_options.h"

namespace mlog {

struct Fold;
struct FoldedAccount;

// Where in its run an event stands.
struct Position {
  Time time = 0;
  SpanIndex span = 0;
  SpanIndex owner = 0;  // The span of the event's own call, which may have begun earlier.
  SpanIndex last_possible_step = 0;
  int64_t time_micros = 0;
};

// Takes the census of one allocator's ids.
class IdCounter {
 public:
  void count_allocated(int64_t id) {
    if (!count_seen(id)) return;
    if (census_.lowest == 0 || id < census_.lowest) census_.lowest = id;
  }

  void count_inferred(int64_t id) {
    if (count_seen(id)) ++census_.inferred;
  }

  // `kernel_bytes` is what a kernel allocated in that record.
  void count_without_id(Bytes kernel_bytes = 0) {
    ++census_.without_id;
    census_.kernel_bytes_without_id += kernel_bytes;
  }

  void count_unmatched_free() { ++census_.unmatched_frees; }
  void count_collision() { ++census_.collisions; }

  const IdCensus& census() const { return census_; }
  int64_t previous() const { return previous_; }
  void restore(const IdCensus& census, int64_t previous) {
    census_ = census;
    previous_ = previous;
  }

 private:
  // People who number buffers by hand give each step a block of a hundred, and begin it at 0 or 1.
  static constexpr int64_t kRoundBlock = 100;

  // Returns false for a key that the trace merger made up.
  bool count_seen(int64_t id) {
    if (id < 0) return false;
    ++census_.seen;
    if (id - 1 == previous_) {
      ++census_.consecutive;
    } else if (id % kRoundBlock <= 1) {
      ++census_.round_jumps;
    }
    previous_ = id;
    census_.highest = std::max(census_.highest, id);
    return true;
  }

  IdCensus census_;
  int64_t previous_ = 0;
};

// One allocator's live bytes, and their highest point within some windows of time.
class PeakTracker {
 public:
  // `owner` is that of the buffer that comes or goes.
  void change(Bytes bytes, SpanIndex owner, const Position& now, TimeWindow window) {
    live_ += bytes;
    if (live_ > peak_.bytes && window.contains(now.time)) peak_ = {live_, now.time, now.span, owner, false};
  }

  // What is live as a window opens may be the peak. `before` is the last event outside it.
  void open_window(const Position& before) {
    // The window's first event begins the next span.
    const SpanIndex first_span = before.span + 1;
    if (live_ > peak_.bytes || peak_.time == 0) peak_ = {live_, before.time, first_span, first_span, true};
  }

  // A fold gives both outright.
  void set_live(Bytes live) { live_ = live; }
  void offer(const AllocatorPeak& peak) {
    if (peak.bytes > peak_.bytes) peak_ = peak;
  }

  Bytes live() const { return live_; }
  const AllocatorPeak& peak() const { return peak_; }

 private:
  Bytes live_ = 0;
  AllocatorPeak peak_;
};

// Follows a RepeatablePeak.
class RepeatableLevel {
 public:
  static constexpr Bytes kLargePythonData = 64 * kKiB;

  void add(const Buffer& buffer, bool is_python_data, const Position& now, TimeWindow window) {
    if (!is_python_data || !set_aside(buffer)) level_.change(buffer.requested, buffer.owner, now, window);
  }
  void remove(const Buffer& buffer, const Position& now, TimeWindow window) {
    if (buffer.requested < kLargePythonData || !take_back(buffer)) level_.change(-buffer.requested, 0, now, window);
  }
  void open_window(const Position& before) { level_.open_window(before); }
  RepeatablePeak peak() const { return {level_.peak(), most_set_aside_}; }
  PeakTracker& level() { return level_; }

  bool is_set_aside(const Buffer& buffer) const { return std::ranges::count(set_aside_, buffer.born) > 0; }
  // At the end of a fold. Its live buffers are then added again, each as it was before.
  void restart();
  void note_most_set_aside(Bytes bytes) { most_set_aside_ = std::max(most_set_aside_, bytes); }
  void add_again(const Buffer& buffer, bool was_set_aside);

 private:
  bool set_aside(const Buffer& buffer);
  bool take_back(const Buffer& buffer);

  PeakTracker level_;
  std::vector<Time> set_aside_;  // By their births.
  Bytes bytes_set_aside_ = 0;
  Bytes most_set_aside_ = 0;
};

// One allocator's figures span by span. All changes go to the span that was begun last.
class SpanLog {
 public:
  bool has_begun(SpanIndex span) const { return !history_.segments.empty() && history_.segments.back().span == span; }
  void begin(SpanIndex span, Bytes live, Bytes repeatable, int64_t highest_id) {
    history_.segments.push_back({span, live, live, 0, highest_id, repeatable});
  }
  void note_level(Bytes live, Bytes repeatable) {
    Segment& segment = current();
    segment.peak = std::max(segment.peak, live);
    segment.repeatable_peak = std::max(segment.repeatable_peak, repeatable);
  }

  void add_allocated(SpanIndex owner, Bytes bytes) {
    if (owner == current().span) {
      current().allocated += bytes;
    } else {
      at_or_add(history_.overruns, owner).allocated += bytes;
    }
  }

  // A call that began in an earlier span is still running, so the level so far is its own too.
  void note_overrun(SpanIndex owner) { at_or_add(history_.overruns, owner).peak_in_last_span = current().peak; }

  // Ids count up, so even a buffer that was never logged as allocated can be placed in time.
  std::optional<SpanIndex> span_that_drew(int64_t id) const {
    const auto after = std::ranges::lower_bound(history_.segments, id, {}, &Segment::highest_id_before);
    if (after == history_.segments.begin()) return std::nullopt;
    return std::prev(after)->span;
  }

  SpanHistory& history() { return history_; }

 private:
  Segment& current() { return history_.segments.back(); }

  SpanHistory history_;
};

enum class PeakTime : uint8_t { kNow, kEarlier };

// Hands each change that the ledger finds to the aggregators that it concerns, and to the observers.
class Books {
 public:
  Books(const Names& names, const BookOptions& options)
      : names_(&names),
        later_windows_(options.peak_windows.rbegin(), options.peak_windows.rend()),
        counted_kernels_(options.counted_kernels, names),
        observers_(options.observers) {
    take_next_window();
  }

  void stop_observing() { observers_.clear(); }

  void begin_event(const Position& position);
  void end_event();
  const Position& position() const { return now_; }

  // The ledger keeps the live ones, and the books the freed ones.
  BufferStore& buffers() { return buffers_; }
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
  // Drops the freed buffers that no report can want any more. The spans are in order.
  void prune(std::span<const SpanIndex> possible_last_steps);
  void finish(Accounts& accounts, Lifetimes& lifetimes) &&;

  // All but the buffers, which are the ledger's to save.
  void save(Fold& fold);
  bool is_traced(AllocatorId allocator) { return of(allocator).totals.traced; }
  bool is_set_aside(const Buffer& buffer) { return of(buffer.allocator).repeatable.is_set_aside(buffer); }
  std::vector<SiteIndex> add_sites_of(const Fold& fold);
  // `before` were live as the fold began. The fold's buffers that were among those have their births.
  void restore(Fold& fold, std::span<const Buffer> before, const Position& end);

 private:
  struct AllocatorBooks {
    PeakTracker level{};
    RepeatableLevel repeatable{};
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

  void take_next_window();
  void count_in_step(const Buffer& buffer, Bytes bytes);
  bool may_be_borrowed(const Buffer& buffer) const;
  void add(const Buffer& buffer);
  void remove(const Buffer& buffer);
  bool was_at_a_peak(const Buffer& buffer) const;
  bool may_be_wanted(const Buffer& buffer) const;
  void keep_if_wanted(const Buffer& freed);
  Moment moment(AllocatorId allocator) const;
  void keep_ended(Buffer buffer, Time end, bool is_superseded);
  void restore_account(FoldedAccount& folded, const Fold& fold);
  void seek_peak(PeakTracker& tracker, const AllocatorPeak& of_run, Bytes Segment::*peak, const Account& account,
                 const Fold& fold) const;

  const Names* names_;
  TimeWindow peak_window_;
  TimeWindows later_windows_;  // The next is the last.
  KernelFilter counted_kernels_;
  std::vector<BufferObserver*> observers_;
  Position now_;
  std::vector<AllocatorBooks> allocators_;  // By AllocatorId.
  std::vector<AllocatorId> active_in_span_;
  SiteTracker sites_;
  BufferStore buffers_;
};

}  // namespace mlog
