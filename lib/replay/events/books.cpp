#include "replay/events/books.h"

#include <algorithm>

#include "tf/allocators.h"
#include "tf/kernels.h"

namespace mlog {

// More than a job's datasets are a pile, in which chance evens out.
[[gnu::noinline]] bool RepeatableLevel::set_aside(const Buffer& buffer) {
  constexpr size_t kMostSetAside = 8;
  if (set_aside_.size() == kMostSetAside) return false;
  set_aside_.push_back(buffer.born);
  bytes_set_aside_ += buffer.requested;
  most_set_aside_ = std::max(most_set_aside_, bytes_set_aside_);
  return true;
}

bool RepeatableLevel::take_back(const Buffer& buffer) {
  if (std::erase(set_aside_, buffer.born) == 0) return false;
  bytes_set_aside_ -= buffer.requested;
  return true;
}

[[gnu::noinline]] void Books::take_next_window() {
  peak_window_ = {kNever, kNever};
  if (later_windows_.empty()) return;
  peak_window_ = later_windows_.back();
  later_windows_.pop_back();
}

void Books::begin_event(const Position& position) {
  if (position.time > peak_window_.last) take_next_window();
  if (position.time == peak_window_.first) {
    for (AllocatorBooks& books : allocators_) {
      books.level.open_window(now_);
      books.repeatable.open_window(now_);
    }
  }
  if (position.span != now_.span) {
    active_in_span_.clear();
    if (position.span == position.last_possible_step) sites_.begin_step(position.span);
  }
  now_ = position;
}

void Books::end_event() {
  if (now_.owner == now_.span) return;
  for (const AllocatorId allocator : active_in_span_) allocators_[allocator.index].spans.note_overrun(now_.owner);
}

SiteIndex Books::site_of(const Buffer& buffer) {
  SiteKey key{.allocator = buffer.allocator, .kernel = buffer.kernel, .place = buffer.place};
  if (buffer.origin == Origin::kUnnamed) key.kind = SiteKind::kUnnamed;
  return sites_.site_of(key);
}

void Books::on_allocation(const Buffer& buffer) {
  AllocatorBooks& books = in_this_span(buffer.allocator);
  ++books.totals.count;
  books.totals.bytes += buffer.bytes;
  if (counted_kernels_.matches(buffer)) count_in_step(buffer, buffer.bytes);
  sites_.count_allocation(now_.time);
}

void Books::count_in_step(const Buffer& buffer, Bytes bytes) {
  if (buffer.origin == Origin::kInferred) return;
  AllocatorBooks& books = in_this_span(buffer.allocator);
  if (buffer.special_step_id != 0) add_entry(books.totals.bytes_by_special_step_id, buffer.special_step_id) += bytes;
  books.spans.add_allocated(buffer.owner, bytes);
}

void Books::on_untracked(const Buffer& buffer) {
  // Feeds and constants often lack an id, and are no sign that the allocator gives none.
  const bool by_a_kernel = buffer.special_step_id == 0;
  ids(buffer.allocator).count_without_id(by_a_kernel ? buffer.bytes : 0);
  for (BufferObserver* observer : observers_) observer->on_untracked(buffer);
}

void Books::on_traced(AllocatorId allocator, bool size_is_estimated) {
  AllocationTotals& totals = of(allocator).totals;
  totals.traced = true;
  if (size_is_estimated) ++totals.estimated_sizes;
}

void Books::on_inferred(AllocatorId allocator, int64_t id) { in_this_span(allocator).ids.count_inferred(id); }

[[gnu::noinline]] void Books::on_unmatched_free(AllocatorId allocator, int64_t id) {
  AllocatorBooks& books = of(allocator);
  // The trace has the free too, and has matched it.
  if (books.totals.traced) return;
  books.ids.count_unmatched_free();
  const std::optional<SpanIndex> drawn_in = books.spans.span_that_drew(id);
  if (!drawn_in || *drawn_in >= now_.last_possible_step) return;
  buffers_.keep_freed({.id = id,
                       .born = now_.time,
                       .freed = now_.time,
                       .owner = *drawn_in,
                       .freed_span = now_.span,
                       .allocator = allocator,
                       .origin = Origin::kUnsized});
}

// Without addresses, as up to TensorFlow 2.1, the trace has frees and no allocations. They only repeat the records'.
void Books::on_unmatched_trace_free(AllocatorId allocator) {
  AllocatorBooks& books = of(allocator);
  if (books.totals.traced) books.ids.count_unmatched_free();
}

void Books::on_region(AllocatorId allocator, Bytes bytes) {
  PoolRegions& regions = of(allocator).regions;
  if (regions.count == 0) regions.first = bytes;
  ++regions.count;
}

void Books::on_reported_peak(AllocatorId allocator, Bytes bytes, PeakTime time) {
  std::optional<ReportedPeak>& reported = of(allocator).reported_peak;
  if (reported && reported->bytes >= bytes) return;
  // The first figure may be from before the log began, as a profile's is.
  const bool is_placed = time == PeakTime::kNow && reported.has_value();
  reported = {bytes};
  if (is_placed) reported->span = now_.span;
}

void Books::on_open(const Buffer& buffer) {
  add(buffer);
  for (BufferObserver* observer : observers_) observer->on_allocate(buffer, moment(buffer.allocator));
}

void Books::on_release(const Buffer& buffer) {
  remove(buffer);
  for (BufferObserver* observer : observers_) observer->on_free(buffer, moment(buffer.allocator));
  keep_if_wanted(buffer);
}

void Books::on_wrong_guess(const Buffer& freed, const Buffer& survivor) {
  remove(freed);
  keep_if_wanted(freed);
  add(survivor);
  for (BufferObserver* observer : observers_) {
    observer->on_wrong_guess(freed, survivor, moment(freed.allocator));
  }
}

void Books::on_later_name(const Buffer& buffer, KernelId name) {
  if (counted_kernels_.active()) {
    if (counted_kernels_.matches(buffer)) count_in_step(buffer, -buffer.bytes);
    if (counted_kernels_.matches(buffer.kernel, name)) count_in_step(buffer, buffer.bytes);
  }
  for (BufferObserver* observer : observers_) observer->on_later_name(buffer, name, moment(buffer.allocator));
}

[[gnu::noinline]] void Books::on_amend(const Buffer& before, const Buffer& after) {
  if (after.bytes != before.bytes) {
    // The peak's buffers must add up to it: one that was there stays on file with its old size.
    Buffer old = before;
    old.freed = now_.time;
    old.superseded = true;
    if (was_at_a_peak(old)) buffers_.keep_freed(old);
    if (after.origin != Origin::kInferred) of(before.allocator).totals.bytes += after.bytes - before.bytes;
  }
  if (counted_kernels_.matches(before)) count_in_step(before, -before.bytes);
  if (counted_kernels_.matches(after)) count_in_step(after, after.bytes);
  remove(before);
  add(after);
  for (BufferObserver* observer : observers_) observer->on_amend(before, after, moment(before.allocator));
}

void Books::finish(Accounts& accounts, Lifetimes& lifetimes) && {
  sites_.finish(lifetimes);
  lifetimes.buffers = std::move(buffers_).take_all();
  accounts.all.clear();
  for (AllocatorBooks& books : allocators_) {
    accounts.all.push_back({books.level.live(), books.has_buffers, books.level.peak(), books.reported_peak,
                            books.totals, books.ids.census(), std::move(books.spans.history()), books.regions,
                            books.repeatable.peak()});
  }
}

[[gnu::noinline]] void Books::add_allocators_up_to(AllocatorId allocator) {
  while (allocators_.size() <= allocator.index) allocators_.emplace_back();
}

Books::AllocatorBooks& Books::in_this_span(AllocatorId allocator) {
  AllocatorBooks& books = of(allocator);
  if (!books.spans.has_begun(now_.span)) {
    books.spans.begin(now_.span, books.level.live(), books.repeatable.level().live(), books.ids.census().highest);
    active_in_span_.push_back(allocator);
  }
  return books;
}

bool Books::may_be_borrowed(const Buffer& buffer) const {
  if (buffer.requested < RepeatableLevel::kLargePythonData) return false;
  const std::string_view kernel = (*names_)[buffer.kernel];
  // Without records, it has the agent's name for the op.
  const bool is_data = buffer.origin == Origin::kCalled ? kernel == "Const" : is_data_from_python(kernel);
  return is_data && !allocator_traits((*names_)[buffer.allocator]).on_device();
}

void Books::add(const Buffer& buffer) {
  AllocatorBooks& books = in_this_span(buffer.allocator);
  books.has_buffers = true;
  books.level.change(buffer.bytes, buffer.owner, now_, peak_window_);
  books.repeatable.add(buffer, may_be_borrowed(buffer), now_, peak_window_);
  books.spans.note_level(books.level.live(), books.repeatable.level().live());
  sites_.add(buffer, now_.time);
}

void Books::remove(const Buffer& buffer) {
  AllocatorBooks& books = in_this_span(buffer.allocator);
  books.level.change(-buffer.bytes, buffer.owner, now_, peak_window_);
  books.repeatable.remove(buffer, now_, peak_window_);
  sites_.remove(buffer);
}

bool Books::was_at_a_peak(const Buffer& buffer) const {
  if (buffer.origin == Origin::kUnsized) return false;
  return buffer.live_at(allocators_[buffer.allocator.index].level.peak().time) ||
         buffer.live_at(sites_.peak_time(buffer.site));
}

bool Books::may_be_wanted(const Buffer& buffer) const {
  return was_at_a_peak(buffer) || outlasts_last_stretch(buffer, stretch_starts());
}

void Books::keep_if_wanted(const Buffer& freed) {
  if (freed.owner < now_.last_possible_step || may_be_wanted(freed)) buffers_.keep_freed(freed);
}

[[gnu::noinline]] void Books::prune(std::span<const SpanIndex> possible_last_steps) {
  buffers_.prune(possible_last_steps, [&](const Buffer& buffer) { return may_be_wanted(buffer); });
}

Moment Books::moment(AllocatorId allocator) const {
  return {now_.time, now_.span, now_.last_possible_step, now_.time_micros, allocators_[allocator.index].level.live()};
}

}  // namespace mlog
