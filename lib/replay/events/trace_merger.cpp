#include "replay/events/trace_merger.h"

#include <algorithm>
#include <utility>

#include "tf/bfc.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

constexpr size_t kMaxAnnouncedFrees = 64;
// Threads swap neighbouring ids. A larger difference means that the count itself is off.
constexpr int64_t kSwapDistance = 32;

// Higher ids are left alone, so that counting on from one cannot overflow.
bool has_usable_id(const Event& event) { return event.id > 0 && event.id < INT64_MAX / 2; }

// Where only a buffer's estimated padding reaches the address, the estimate was too large.
std::optional<Bytes> size_up_to(uint64_t address, const TracedBuffer& buffer) {
  if (address <= buffer.address || address - buffer.address < static_cast<uint64_t>(buffer.requested))
    return std::nullopt;
  return static_cast<Bytes>(address - buffer.address);
}

// The line for id `first` came so late that it was counted as `vacant`. All that were counted in between are one short.
void shift_counted_ids(TracedPool& buffers, int64_t first, int64_t vacant) {
  for (int64_t id = vacant - 1; id >= first; --id) {
    TracedBuffer* buffer = buffers.live_with_id(id);
    if (buffer != nullptr && buffer->recorded) continue;
    if (buffer != nullptr) buffers.set_id(*buffer, vacant);
    vacant = id;
  }
}

// While another thread's line is still to come, an id that was only counted is one short, and may be the neighbour's.
bool has_twin_beside(TracedPool& buffers, const TracedBuffer& buffer) {
  if (buffer.recorded || buffer.id == 0) return false;
  const TracedBuffer* neighbour = buffers.live_with_id(buffer.id - 1);
  return neighbour != nullptr && !neighbour->recorded && neighbour->requested == buffer.requested;
}

}  // namespace

[[gnu::noinline]] void EventQueue::grow() {
  ring_.resize(2 * ring_.size());
  const Ordinal old_mask = std::exchange(mask_, 2 * mask_ + 1);
  for (Ordinal position = released_; position != next_; ++position)
    ring_[position & mask_] = ring_[position & old_mask];
}

std::span<Event> EventQueue::take_due() {
  if (next_ - released_ <= held_) return {};
  const Ordinal start = released_ & mask_;
  const Ordinal count = std::min(next_ - released_ - held_, mask_ + 1 - start);
  released_ += count;
  return {&ring_[start], count};
}

int64_t IdCount::next(uint32_t thread) {
  if (!passed_over_.empty()) {
    passed_over_.erase(passed_over_.begin(), passed_over_.lower_bound(last_ - kLost));
    const auto late = std::ranges::find_if(passed_over_, [thread](const auto& id) { return id.second != thread; });
    if (late != passed_over_.end()) return passed_over_.extract(late).key();
  }
  ++last_;
  if (traded_.empty()) return last_;
  const auto traded = traded_.extract(last_);
  if (traded.empty()) return last_;
  return traded.mapped();
}

void IdCount::run_ahead(int64_t counted, int64_t real, uint32_t thread) {
  if (thread == 0) {
    traded_[real] = counted;
    return;
  }
  passed_over_[counted] = thread;
  while (++last_ < real) passed_over_[last_] = thread;
}

void IdCount::restart_at(int64_t id) {
  last_ = id;
  traded_.clear();
  passed_over_.clear();
}

void TraceMerger::push(const Event& event) {
  if (event.kind == RecordKind::kTraceAllocation || event.kind == RecordKind::kTraceRegion) queue_.begin_to_hold();
  if (!queue_.holds() || !merge(at_or_add(pools_, event.allocator), event)) queue_.push(event);
}

void TraceMerger::finish() {
  pools_.clear();
  queue_.cease_to_hold();
}

// Returns false for an event that the trace has no bearing on.
bool TraceMerger::merge(Pool& pool, const Event& event) {
  switch (event.kind) {
    case RecordKind::kTraceRegion:
      pool.regions.add(event.address, event.bytes);
      return false;
    case RecordKind::kTraceAllocation:
      pool.traced = true;
      allocate(pool, event);
      return true;
    case RecordKind::kTraceFree:
      if (!pool.traced) return false;
      release(pool, event);
      return true;
    case RecordKind::kTensorAllocation:
    case RecordKind::kRawAllocation:
    case RecordKind::kTensorOutput:
      if (!pool.traced || event.address == 0) return false;
      apply_record(pool, event);
      return true;
    case RecordKind::kTensorDeallocation:
    case RecordKind::kRawDeallocation:
      if (pool.traced) announce_free(pool, event);
      return false;  // It may also close a buffer from before the trace began.
    case RecordKind::kKernelBegin:
      has_seen_kernels_ = true;
      [[fallthrough]];
    case RecordKind::kOpBegin:
    case RecordKind::kOpEnd:
      if (has_seen_kernels_) follow_thread(event);
      return false;
    case RecordKind::kStep:
    case RecordKind::kStepBoundary:
    case RecordKind::kTracePeak:
    case RecordKind::kTraceCreation:
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      return false;
  }
  unreachable();
}

// A kernel may allocate from any pool. It runs until its thread begins another, or is back in Python.
[[gnu::noinline]] void TraceMerger::follow_thread(const Event& event) {
  for (Pool& pool : pools_) {
    if (!pool.traced) continue;
    if (event.kind == RecordKind::kKernelBegin) {
      pool.kernels.begin(pool.buffers, event.thread, event.kernel, names_[InputsId{static_cast<uint32_t>(event.id)}]);
    } else {
      pool.kernels.end(event.thread);
    }
  }
}

void TraceMerger::announce_free(Pool& pool, const Event& record) {
  if (!has_usable_id(record)) return;
  if (record.kind == RecordKind::kRawDeallocation) {
    // The second record of a deferred free can bear the id of an unrelated tensor.
    const TracedBuffer* buffer = pool.buffers.live_with_id(record.id);
    if (buffer != nullptr && buffer->recorded && !buffer->raw) return;
  }
  pool.announced_frees.push_back(record.id);
  if (pool.announced_frees.size() > kMaxAnnouncedFrees) pool.announced_frees.erase(pool.announced_frees.begin());
}

// Free chunks merge, so the one at this address runs up to the next buffer or the region's end.
std::optional<Bytes> TraceMerger::free_space_at(uint64_t address, std::optional<uint64_t> end,
                                                const TracedBuffer* next) {
  if (next != nullptr) end = std::min(end.value_or(UINT64_MAX), next->address);
  if (!end) return std::nullopt;
  return static_cast<Bytes>(std::min<uint64_t>(*end - address, kMaxBytes));
}

[[gnu::noinline, gnu::flatten]] void TraceMerger::allocate(Pool& pool, const Event& event) {
  const std::optional<uint64_t> end_of_region = pool.regions.note_buffer(event.address, event.requested);
  const TracedPool::Neighbours around = make_room(pool.buffers, event);
  const TracedBuffer& buffer = pool.buffers.add(
      {.id = pool.ids.next(event.thread),
       .address = event.address,
       .requested = event.requested,
       .bytes = chunk_size_for(event.requested, free_space_at(event.address, end_of_region, around.at_or_above)),
       .serial = static_cast<Ordinal>(++pool.allocations),
       .queue_position = queue_.next_position(),
       .live_position = queue_.next_position()},
      around.entry);
  pool.kernels.note_made(event.thread, pool.buffers.handle_of(buffer));
  new (queue_.next_place()) Event{.kind = RecordKind::kTraceAllocation,
                                  .traced = true,
                                  .estimated = true,
                                  .only_traced = true,
                                  .allocator = event.allocator,
                                  .thread = event.thread,
                                  .step_id = kUnknownStepId,
                                  .id = pool.buffers.key_of(buffer),
                                  .traced_id = buffer.id,
                                  .bytes = buffer.bytes,
                                  .requested = buffer.requested,
                                  .address = buffer.address,
                                  .time_micros = event.time_micros};
}

// Whatever seems to lie where a new buffer is, does not. Returns the live neighbours that it has after that is mended.
TracedPool::Neighbours TraceMerger::make_room(TracedPool& buffers, const Event& event) {
  const Bytes size = std::max<Bytes>(round_to_chunk(event.requested), 1);
  TracedState state = buffers.has_guessed() ? TracedState::kGuessed : TracedState::kLive;
  while (true) {
    const TracedPool::Neighbours neighbours = buffers.neighbours_of(state, event.address);
    if (TracedBuffer* buffer = neighbours.overlapping(event.address, size)) {
      move_aside(buffers, *buffer, event);
    } else if (std::exchange(state, TracedState::kLive) == TracedState::kLive) {
      return neighbours;
    }
  }
}

// Mends the estimate or the guess that put a buffer in the way of this allocation.
[[gnu::noinline]] void TraceMerger::move_aside(TracedPool& buffers, TracedBuffer& buffer, const Event& event) {
  const std::optional<Bytes> fitted = size_up_to(event.address, buffer);
  if (buffer.state == TracedState::kGuessed) {
    if (!fitted) return confirm_free(buffers, buffer, event);
    buffer.bytes = *fitted;
  } else if (fitted) {
    resize(buffers, buffer, *fitted, event);
    buffers.set_id(buffer, buffer.id);
  } else if (TracedBuffer* twin = buffers.newest_of_size(TracedState::kGuessed, buffer.requested)) {
    mend_guess(buffers, buffer, *twin, event, Certainty::kKnown);
  } else {
    emit_free(buffers.key_of(buffer), event, Certainty::kKnown);
    buffers.remove(buffer);
  }
}

[[gnu::noinline, gnu::flatten]] void TraceMerger::release(Pool& pool, const Event& event) {
  TracedPool& buffers = pool.buffers;
  TracedBuffer* buffer = take_announced(pool, event.requested);
  bool is_in_doubt = false;
  if (buffer != nullptr) {
    is_in_doubt = has_twin_beside(buffers, *buffer);
  } else {
    buffer = pool.kernels.likeliest_freed(buffers, event.thread, event.requested);
    is_in_doubt = buffers.has_several_of_size(TracedState::kLive, event.requested);
  }
  if (buffer == nullptr) {
    queue_.push(event);
  } else if (is_in_doubt) {
    buffers.guess_free(*buffer, queue_.next_position());
    emit_free(buffers.key_of(*buffer), event, Certainty::kGuessed);
  } else {
    emit_free(buffers.key_of(*buffer), event, Certainty::kKnown);
    buffers.remove(*buffer);
  }
}

// The buffer of this size whose free a record has announced, if there is one.
TracedBuffer* TraceMerger::take_announced(Pool& pool, Bytes requested) {
  std::vector<int64_t>& ids = pool.announced_frees;
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    TracedBuffer* buffer = pool.buffers.live_with_id(*id);
    if (buffer == nullptr || buffer->requested != requested) continue;
    ids.erase(std::next(id).base());
    return buffer;
  }
  if (ids.empty()) return nullptr;
  return take_swapped(pool, requested);
}

// An id that no record has confirmed was only counted out, so the last announcement may mean a neighbour.
TracedBuffer* TraceMerger::take_swapped(Pool& pool, Bytes requested) {
  std::vector<int64_t>& ids = pool.announced_frees;
  TracedBuffer* supposed = pool.buffers.live_with_id(ids.back());
  if (supposed != nullptr && supposed->recorded) return nullptr;
  for (int64_t distance = 1; distance <= kSwapDistance; ++distance) {
    for (const int64_t id : {ids.back() - distance, ids.back() + distance}) {
      TracedBuffer* neighbour = pool.buffers.live_with_id(id);
      if (neighbour == nullptr || neighbour->requested != requested || neighbour->recorded) continue;
      if (supposed != nullptr) pool.buffers.set_id(*supposed, id);
      ids.pop_back();
      return neighbour;
    }
  }
  if (supposed != nullptr) return nullptr;
  ids.pop_back();
  // A fold may have left a pile without ids. A list that is trimmed loses its oldest.
  TracedBuffer* oldest = pool.buffers.oldest_unrecorded(requested);
  return oldest != nullptr && oldest->id == 0 ? oldest : nullptr;
}

// For an allocation or an output record with an address.
void TraceMerger::apply_record(Pool& pool, const Event& record) {
  const bool is_output = record.kind == RecordKind::kTensorOutput;
  TracedBuffer* buffer = pool.buffers.at(record.address);
  if (buffer != nullptr && buffer->state == TracedState::kGuessed) buffer = revive(pool.buffers, *buffer, record);
  if (buffer == nullptr) {
    // Before the trace began, or its line was lost.
    const bool from_before_trace = record.id <= pool.ids.last() - pool.allocations;
    if (from_before_trace || !is_output) {
      queue_.push(record);
    } else {
      // An output that was merely freed early must not come back, but still shows that its kernel ran.
      queue_.push({.kind = record.kind,
                   .first_output = record.first_output,
                   .kernel = record.kernel,
                   .step_id = record.step_id,
                   .time_micros = record.time_micros});
    }
    return;
  }
  const bool has_news = !is_output || !buffer->exact || (record.id != buffer->id && record.id > 0);
  if (has_news) {
    const Event* allocation = learn_from(pool, record, *buffer);
    if (allocation != nullptr && !is_output) return;
  }
  Event& naming = queue_.push(record);
  naming.kind = RecordKind::kTensorOutput;
  naming.traced = true;
  naming.id = pool.buffers.key_of(*buffer);
}

// A record about a buffer shows that it was not the one freed. Null if no other can have been.
[[gnu::noinline]] TracedBuffer* TraceMerger::revive(TracedPool& buffers, TracedBuffer& guessed, const Event& record) {
  TracedBuffer* twin = buffers.newest_of_size(TracedState::kLive, guessed.requested);
  if (twin == nullptr) {
    confirm_free(buffers, guessed, record);
    return nullptr;
  }
  mend_guess(buffers, *twin, guessed, record, Certainty::kGuessed);
  return &guessed;
}

// Takes over what the record knows. Returns the buffer's allocation, if that is still in the queue.
Event* TraceMerger::learn_from(Pool& pool, const Event& record, TracedBuffer& buffer) {
  if (has_usable_id(record) && record.id != buffer.id) {
    adopt_id(pool, record, buffer);
  } else {
    pool.buffers.set_id(buffer, buffer.id);
  }
  if (record.kind != RecordKind::kRawAllocation && record.bytes >= round_to_chunk(buffer.requested)) {
    resize(pool.buffers, buffer, record.bytes, record);
    buffer.exact = true;
  }
  if (record.is_allocation_record()) pool.buffers.mark_as_recorded(buffer);
  if (record.kind == RecordKind::kRawAllocation) buffer.raw = true;

  Event* allocation = queue_.still_held(buffer.queue_position, pool.buffers.key_of(buffer));
  if (allocation == nullptr) return nullptr;
  allocation->estimated = !buffer.exact;
  allocation->traced_id = buffer.id;
  if (allocation->kind == RecordKind::kTraceAllocation) {
    allocation->kind = RecordKind::kTensorAllocation;
    allocation->kernel = record.kernel;
    allocation->dtype = record.dtype;
    allocation->shape = record.shape;
    if (record.is_allocation_record()) {
      allocation->step_id = record.step_id;
      allocation->only_traced = false;
    }
  }
  return allocation;
}

// Threads log their allocations out of order, so the id that was counted out for this buffer is another one's.
[[gnu::noinline]] void TraceMerger::adopt_id(Pool& pool, const Event& record, TracedBuffer& buffer) {
  const int64_t counted = buffer.id;
  const bool count_is_lost = std::abs(record.id - counted) > IdCount::kLost;
  if (count_is_lost && record.is_allocation_record()) {
    const Ordinal allocations_since = static_cast<Ordinal>(pool.allocations) - buffer.serial;
    pool.ids.restart_at(record.id + allocations_since);
  } else if (!count_is_lost && record.id < counted && record.is_allocation_record()) {
    shift_counted_ids(pool.buffers, record.id, counted);
  } else if (TracedBuffer* rival = pool.buffers.live_with_id(record.id)) {
    pool.buffers.set_id(*rival, counted);
  } else if (record.id > pool.ids.last() && !count_is_lost) {
    pool.ids.run_ahead(counted, record.id, record.thread);
  }
  pool.buffers.set_id(buffer, record.id);
}

// The free that `survivor` was given is that of `freed`. While it is in the queue, no one need know.
[[gnu::noinline]] void TraceMerger::mend_guess(TracedPool& buffers, TracedBuffer& freed, TracedBuffer& survivor,
                                               const Event& cause, Certainty certainty) {
  Ordinal position = buffers.position_of_free(survivor);
  Event* free = queue_.still_held(position, buffers.key_of(survivor));
  if (free != nullptr && comes_before(freed.live_position, position)) {
    free->id = buffers.key_of(freed);
    free->guessed = certainty == Certainty::kGuessed;
  } else {
    position = queue_.next_position();
    survivor.live_position = position;
    queue_.push({.kind = RecordKind::kWrongGuess,
                 .guessed = certainty == Certainty::kGuessed,
                 .allocator = cause.allocator,
                 .id = buffers.key_of(freed),
                 .traced_id = buffers.key_of(survivor),
                 .time_micros = cause.time_micros});
  }
  // Its estimate may have been cut down while it was taken for freed.
  if (!survivor.exact) emit_size(buffers.key_of(survivor), survivor.bytes, cause);
  if (certainty == Certainty::kGuessed) {
    buffers.guess_free(freed, position);
  } else {
    buffers.remove(freed);
  }
  buffers.take_back_guess(survivor);
}

void TraceMerger::confirm_free(TracedPool& buffers, TracedBuffer& guessed, const Event& cause) {
  if (Event* free = queue_.still_held(buffers.position_of_free(guessed), buffers.key_of(guessed))) {
    free->guessed = false;
  } else {
    emit_free(buffers.key_of(guessed), cause, Certainty::kKnown);
  }
  buffers.remove(guessed);
}

void TraceMerger::resize(const TracedPool& buffers, TracedBuffer& buffer, Bytes bytes, const Event& cause) {
  if (buffer.bytes == bytes) return;
  buffer.bytes = bytes;
  if (Event* allocation = queue_.still_held(buffer.queue_position, buffers.key_of(buffer))) {
    allocation->bytes = bytes;
  } else {
    emit_size(buffers.key_of(buffer), bytes, cause);
  }
}

void TraceMerger::emit_size(int64_t key, Bytes bytes, const Event& cause) {
  queue_.push({.kind = RecordKind::kCorrection,
               .allocator = cause.allocator,
               .id = key,
               .bytes = bytes,
               .time_micros = cause.time_micros});
}

void TraceMerger::emit_free(int64_t key, const Event& cause, Certainty certainty) {
  new (queue_.next_place()) Event{.kind = RecordKind::kTensorDeallocation,
                                  .traced = true,
                                  .guessed = certainty == Certainty::kGuessed,
                                  .allocator = cause.allocator,
                                  .thread = cause.thread,
                                  .id = key,
                                  .time_micros = cause.time_micros};
}

}  // namespace mlog
