#include "replay/ledger.h"

#include <algorithm>

namespace mlog {
namespace {

constexpr size_t kFewDeparted = 4096;

void count_id(IdCensus& ids, int64_t id, bool inferred) {
  if (id < 0) return;
  ++ids.seen;
  ids.inferred += static_cast<int>(inferred);
  ids.consecutive += static_cast<int>(id - 1 == ids.previous);
  ids.round_jumps += static_cast<int>(id - 1 != ids.previous && id % 100 <= 1);
  ids.previous = id;
  if (!inferred) ids.lowest = ids.lowest == 0 ? id : std::min(ids.lowest, id);
  ids.highest = std::max(ids.highest, id);
}

}  // namespace

Ledger::Ledger(const Names& names, const LedgerOptions& options)
    : names_(names),
      options_(options),
      counted_kernels_(options.counted_kernels, names),
      spans_(names, options.steps) {}

void Ledger::apply(const Event& event) {
  if (++now_ == options_.peak_window.first) begin_peak_window();
  time_micros_ = event.time_micros;
  const SpanIndex owner = spans_.place(event, now_);
  if (spans_.current() != span_) begin_span();
  switch (event.kind) {
    using enum EventKind;
    case kTensorOutput:
      output(event, owner);
      break;
    case kTensorAllocation:
    case kRawAllocation:
    case kTraceAllocation:
      allocate(event, owner);
      break;
    case kTensorDeallocation:
      free_tensor(event);
      break;
    case kRawDeallocation:
      free_raw(event);
      break;
    case kTraceFree:
      ++account(event.allocator).ids.unmatched_frees;
      break;
    case kTracePeak:
      account(event.allocator).reported_peak =
          std::max(account(event.allocator).reported_peak.value_or(0), event.bytes);
      break;
    case kResize:
      resize(event);
      break;
    default:
      break;
  }
  if (owner != span_) note_overrun(owner);
}

void Ledger::allocate(const Event& event, SpanIndex owner) {
  // A tensor without elements is logged without a buffer.
  if ((event.id == 0 && event.bytes == 0) || !admit(event)) return;
  Origin origin = event.kind == EventKind::kRawAllocation ? Origin::kRaw : Origin::kTensor;
  if (event.kind == EventKind::kTraceAllocation) origin = Origin::kUnnamed;
  const Buffer buffer = make_buffer(event, owner, origin);
  count_allocation(buffer);
  Account& books = account(event.allocator);
  if (event.id == 0) {
    ++books.ids.without_id;
    books.ids.kernel_bytes_without_id += buffer.special_step_id == 0 ? buffer.bytes : 0;
    for (BufferObserver* observer : options_.observers) observer->on_untracked(buffer);
    return;
  }
  books.traced = books.traced || event.traced;
  books.estimated_sizes += static_cast<int>(event.estimated);
  if (live_.find(event.allocator, event.id) != nullptr) {
    ++books.ids.collisions;
    release(event.allocator, event.id, false);
  }
  count_id(books.ids, event.id, false);
  open(event.id, buffer);
}

void Ledger::output(const Event& event, SpanIndex owner) {
  if (event.id == 0) {
    if (event.allocator != AllocatorId::kNone) ++account(event.allocator).ids.without_id;
    return;
  }
  Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr) {
    if (event.traced || !admit(event)) return;
    segment(event.allocator);
    count_id(account(event.allocator).ids, event.id, true);
    open(event.id, make_buffer(event, owner, Origin::kInferred));
  } else if (buffer->origin == Origin::kUnnamed) {
    Buffer named = *buffer;
    named.origin = Origin::kTensor;
    named.kernel = event.kernel;
    named.dtype = event.dtype;
    named.shape = event.shape;
    named.site = site_of(event.allocator, event.kernel);
    amend(*buffer, named);
  } else if (event.kernel != buffer->kernel) {
    // The name that the user knows is the last real one within the call that made it.
    const bool better = owner == buffer->owner && !names_.traits(event.kernel).pass_through;
    if (better || buffer->later_name == KernelId::kNone) buffer->later_name = event.kernel;
  }
}

void Ledger::free_tensor(const Event& event) {
  if (event.id == 0) {
    ++account(event.allocator).ids.without_id;
  } else if (live_.find(event.allocator, event.id) != nullptr) {
    release(event.allocator, event.id, true);
  } else {
    note_unmatched_free(event);
  }
}

void Ledger::free_raw(const Event& event) {
  const std::tuple key{event.allocator, event.step_id, event.kernel};
  if (event.deferred) {
    ++pending_deferred_frees_[key];
  } else if (const auto pending = pending_deferred_frees_.find(key); pending != pending_deferred_frees_.end()) {
    // The id in this second record was looked up after the free, and may be another buffer's.
    if (--pending->second == 0) pending_deferred_frees_.erase(pending);
    return;
  }
  const Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr || buffer->origin == Origin::kRaw) return free_tensor(event);
  ++account(event.allocator).ids.unmatched_frees;
}

void Ledger::resize(const Event& event) {
  Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr || !admit(event)) return;
  Buffer resized = *buffer;
  resized.bytes = event.bytes;
  resized.address = event.address;
  amend(*buffer, resized);
}

// Bounding the sum of all sizes means that no total anywhere can overflow.
bool Ledger::admit(const Event& event) {
  const Bytes bytes = std::max(event.bytes, event.requested);
  const bool fits = bytes <= kMaxBytes - admitted_bytes_;
  admitted_bytes_ += fits ? bytes : 0;
  overflowing_sizes_ += static_cast<int>(!fits);
  return fits;
}

Buffer Ledger::make_buffer(const Event& event, SpanIndex owner, Origin origin) const {
  return {.id = event.traced ? event.traced_id : event.id,
          .bytes = event.bytes,
          .requested = event.requested,
          .address = event.address,
          .born = now_,
          .owner = owner,
          .allocator = event.allocator,
          .kernel = event.kernel,
          .shape = event.shape,
          .dtype = event.dtype,
          .origin = origin,
          .special_step_id = static_cast<int8_t>(is_special_step_id(event.step_id) ? event.step_id : 0)};
}

void Ledger::count_allocation(const Buffer& buffer) {
  Segment& current = segment(buffer.allocator);
  Account& books = account(buffer.allocator);
  ++books.allocations;
  books.allocated += buffer.bytes;
  if (!counted_kernels_.matches(buffer.kernel)) return;
  books.allocated_under_special_id.at(static_cast<size_t>(-buffer.special_step_id)) += buffer.bytes;
  (buffer.owner == span_ ? current.allocated : books.overruns[buffer.owner].allocated) += buffer.bytes;
}

void Ledger::open(int64_t key, Buffer buffer) {
  // An inferred buffer's free may never be logged, but two buffers cannot share an address.
  while (const auto stale = live_.inferred_overlapping(buffer.allocator, buffer.address, buffer.bytes)) {
    release(buffer.allocator, *stale, false);
  }
  buffer.site = site_of(buffer.allocator, buffer.kernel);
  live_.insert(key, buffer);
  account(buffer.allocator).has_buffers = true;
  change_level(buffer, 1);
  for (BufferObserver* observer : options_.observers) observer->on_allocate(buffer, moment(buffer.allocator));
}

void Ledger::release(AllocatorId allocator, int64_t key, bool logged) {
  Buffer buffer = live_.extract(allocator, key);
  buffer.freed = now_;
  buffer.freed_span = span_;
  buffer.free_logged = logged;
  change_level(buffer, -1);
  for (BufferObserver* observer : options_.observers) observer->on_free(buffer, moment(allocator));
  if (buffer.owner < spans_.last_possible_step() || at_a_peak(buffer)) keep_departed(buffer);
}

void Ledger::amend(Buffer& buffer, const Buffer& amended) {
  const Buffer before = std::exchange(buffer, amended);
  if (amended.bytes != before.bytes) {
    // The peak's buffers must add up to it: one that was there stays on file with its old size.
    Buffer old = before;
    old.freed = buffer.born = now_;
    old.superseded = true;
    if (at_a_peak(old)) keep_departed(old);
    account(before.allocator).allocated += amended.bytes - before.bytes;
  }
  change_level(before, -1);
  change_level(buffer, 1);
  for (BufferObserver* observer : options_.observers) observer->on_amend(before, buffer, moment(before.allocator));
}

// Ids count up, so even a buffer that was never logged as allocated can be placed in time.
void Ledger::note_unmatched_free(const Event& event) {
  Account& books = account(event.allocator);
  if (books.traced) return;
  ++books.ids.unmatched_frees;
  const auto after = std::ranges::lower_bound(books.segments, event.id, {}, &Segment::highest_id_before);
  if (after == books.segments.begin()) return;
  const SpanIndex drawn_in = std::prev(after)->span;
  if (drawn_in >= spans_.last_possible_step()) return;
  keep_departed({.id = event.id,
                 .born = now_,
                 .freed = now_,
                 .owner = drawn_in,
                 .freed_span = span_,
                 .allocator = event.allocator,
                 .origin = Origin::kUnsized});
}

void Ledger::change_level(const Buffer& buffer, int sign) {
  const Bytes change = sign * buffer.bytes;
  Segment& current = segment(buffer.allocator);
  Account& books = accounts_[index(buffer.allocator)];
  books.live += change;
  current.peak = std::max(current.peak, books.live);
  if (books.live > books.peak && options_.peak_window.contains(now_)) {
    books.peak = books.live;
    books.peak_time = now_;
    books.peak_span = span_;
    books.peak_owner = buffer.owner;
    books.peak_carried_in = false;
  }
  Site& site = sites_[buffer.site];
  site.live += change;
  site.buffers += sign;
  site.requested += sign * buffer.requested;
  if (site.live > site.peak) {
    site.peak = site.live;
    site.peak_time = now_;
  }
  if (!std::exchange(site.changed, true)) changed_sites_.push_back(buffer.site);
}

void Ledger::note_overrun(SpanIndex owner) {
  for (const AllocatorId allocator : active_in_span_) {
    Account& books = accounts_[index(allocator)];
    books.overruns[owner].peak_in_last_span = books.segments.back().peak;
  }
}

void Ledger::begin_span() {
  span_ = spans_.current();
  active_in_span_.clear();
  if (span_ != spans_.last_possible_step()) return;
  ++tick_;
  for (const SiteIndex changed : changed_sites_) {
    Site& site = sites_[changed];
    site.history.record({span_, tick_, site.requested, site.live, site.buffers});
    site.changed = false;
  }
  changed_sites_.clear();
}

void Ledger::begin_peak_window() {
  for (Account& books : accounts_) {
    books.peak = books.live;
    books.peak_time = now_ - 1;
    books.peak_carried_in = true;
    // The window's first event opens the next span.
    books.peak_span = books.peak_owner = span_ + 1;
  }
}

void Ledger::keep_departed(const Buffer& buffer) {
  departed_.push_back(buffer);
  if (departed_.size() > prune_at_ + kFewDeparted) prune_departed();
}

bool Ledger::at_a_peak(const Buffer& buffer) const {
  return buffer.origin != Origin::kUnsized && (buffer.live_at(accounts_[index(buffer.allocator)].peak_time) ||
                                               buffer.live_at(sites_[buffer.site].peak_time));
}

void Ledger::prune_departed() {
  const std::vector<SpanIndex> last_steps = spans_.possible_last_steps();
  std::erase_if(departed_, [&](const Buffer& buffer) {
    const auto next = std::ranges::upper_bound(last_steps, buffer.owner);
    return !at_a_peak(buffer) && (next == last_steps.end() || *next > buffer.freed_span);
  });
  prune_at_ = 2 * departed_.size() + last_steps.size();
}

Segment& Ledger::segment(AllocatorId allocator) {
  Account& books = account(allocator);
  if (books.segments.empty() || books.segments.back().span != span_) {
    books.segments.push_back({span_, books.live, books.live, 0, books.ids.highest});
    active_in_span_.push_back(allocator);
  }
  return books.segments.back();
}

SiteIndex Ledger::site_of(AllocatorId allocator, KernelId kernel) {
  const auto [entry, added] =
      site_by_key_.try_emplace(pair_key(index(allocator), index(kernel)), static_cast<SiteIndex>(site_by_key_.size()));
  if (added) sites_.push_back({.allocator = allocator, .kernel = kernel});
  return entry->second;
}

Moment Ledger::moment(AllocatorId allocator) const {
  return {now_, span_, spans_.last_possible_step(), time_micros_, accounts_[index(allocator)].live};
}

void Ledger::close(Run& run) {
  spans_.finish();
  prune_departed();
  for (Site& site : sites_) site.history.finish(tick_);
  run.buffers = live_.take_all();
  run.buffers.insert(run.buffers.end(), departed_.begin(), departed_.end());
  departed_ = {};
  std::ranges::sort(run.buffers, {}, &Buffer::born);
  run.end_time = now_;
  run.accounts = std::move(accounts_);
  run.sites = std::move(sites_);
  run.functions = spans_.functions();
  run.spans = spans_.take_spans();
  run.steps = choose_steps(run.spans, run.functions, options_.steps.step_kernel.has_value());
}

}  // namespace mlog
