#include "replay/trace/trace_merger.h"

#include <algorithm>

#include "tf/bfc.h"
#include "tf/step_ids.h"

namespace mlog {
namespace {

// A buffer's record follows its trace line at once, but other threads' lines may come between.
constexpr size_t kQueueLength = 1024;
constexpr size_t kMaxAnnouncedFrees = 64;
// Threads swap neighbouring ids. A larger difference means that the count itself is off.
constexpr int64_t kSwapDistance = 32;

// Higher ids are left alone, so that counting on from one cannot overflow.
bool has_usable_id(const Event& event) { return event.id > 0 && event.id < INT64_MAX / 2; }

// Real ids are positive, so these never meet one.
int64_t key_of(const TracedBuffer& buffer) { return -buffer.serial; }

// Where only a buffer's estimated padding reaches the address, the estimate was too large.
std::optional<Bytes> size_up_to(uint64_t address, const TracedBuffer& buffer) {
  if (address <= buffer.address || address - buffer.address < static_cast<uint64_t>(buffer.requested))
    return std::nullopt;
  return static_cast<Bytes>(address - buffer.address);
}

void set_id(BufferIndex& buffers, uint64_t address, int64_t id) {
  TracedBuffer buffer = buffers.extract(address);
  buffer.id = id;
  buffers.insert(buffer);
}

// The line for id `first` came so late that it was counted as `vacant`. All that were counted in between are one short.
void shift_counted_ids(BufferIndex& buffers, int64_t first, int64_t vacant) {
  for (int64_t id = vacant - 1; id >= first; --id) {
    const TracedBuffer* buffer = buffers.with_id(id);
    if (buffer != nullptr && buffer->recorded) continue;
    if (buffer != nullptr) set_id(buffers, buffer->address, vacant);
    vacant = id;
  }
}

}  // namespace

void TraceMerger::push(const Event& event) {
  if (queue_.empty() && event.kind != RecordKind::kTraceAllocation && event.kind != RecordKind::kTraceRegion) {
    return sink_.on_event(event);
  }
  queue_.resize(kQueueLength);
  if (!merge(pool_of(event.allocator), event)) enqueue(event);
}

void TraceMerger::finish() {
  while (released_ < queued_) sink_.on_event(queue_[released_++ % kQueueLength]);
}

TraceMerger::Pool& TraceMerger::pool_of(AllocatorId allocator) {
  std::unique_ptr<Pool>& pool = at_or_add(pools_, allocator);
  if (!pool) pool = std::make_unique<Pool>();
  return *pool;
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
    case RecordKind::kStep:
    case RecordKind::kStepBoundary:
    case RecordKind::kTracePeak:
    case RecordKind::kTraceCreation:
    case RecordKind::kOpBegin:
    case RecordKind::kOpEnd:
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      return false;
  }
  unreachable();
}

void TraceMerger::announce_free(Pool& pool, const Event& record) {
  if (!has_usable_id(record)) return;
  if (record.kind == RecordKind::kRawDeallocation) {
    // The second record of a deferred free can bear the id of an unrelated tensor.
    const TracedBuffer* buffer = pool.live.with_id(record.id);
    if (buffer != nullptr && buffer->recorded && !buffer->raw) return;
  }
  pool.announced_frees.push_back(record.id);
  if (pool.announced_frees.size() > kMaxAnnouncedFrees) pool.announced_frees.erase(pool.announced_frees.begin());
}

// Free chunks merge, so the one at this address runs up to the next buffer or the region's end.
std::optional<Bytes> TraceMerger::free_space_at(const Pool& pool, uint64_t address) {
  std::optional<uint64_t> end = pool.regions.end_at(address);
  if (const TracedBuffer* next = pool.live.next_after(address)) end = std::min(end.value_or(UINT64_MAX), next->address);
  if (!end) return std::nullopt;
  return static_cast<Bytes>(std::min<uint64_t>(*end - address, kMaxBytes));
}

void TraceMerger::allocate(Pool& pool, const Event& event) {
  pool.regions.note_buffer(event.address, event.requested);
  make_room(pool, event);
  const TracedBuffer buffer{.serial = ++pool.allocations,
                            .id = pool.ids.next(event.thread),
                            .address = event.address,
                            .requested = event.requested,
                            .bytes = chunk_size_for(event.requested, free_space_at(pool, event.address)),
                            .queue_position = queued_,
                            .live_position = queued_};
  pool.live.insert(buffer);
  enqueue({.kind = RecordKind::kTraceAllocation,
           .traced = true,
           .estimated = true,
           .only_traced = true,
           .allocator = event.allocator,
           .kernel = label_for(event.requested),
           .thread = event.thread,
           .step_id = kUnknownStepId,
           .id = key_of(buffer),
           .traced_id = buffer.id,
           .bytes = buffer.bytes,
           .requested = buffer.requested,
           .address = buffer.address,
           .time_micros = event.time_micros});
}

// Whatever seems to lie where a new buffer is, does not. This mends the estimate or guess that put it there.
void TraceMerger::make_room(Pool& pool, const Event& event) {
  const Bytes size = round_to_chunk(event.requested);
  while (const TracedBuffer* found = pool.guessed.overlapping(event.address, size)) {
    TracedBuffer buffer = pool.guessed.extract(found->address);
    if (const std::optional<Bytes> fitted = size_up_to(event.address, buffer)) {
      buffer.bytes = *fitted;
      pool.guessed.insert(buffer);
    } else {
      confirm_free(buffer, event);
    }
  }
  while (const TracedBuffer* found = pool.live.overlapping(event.address, size)) {
    TracedBuffer buffer = pool.live.extract(found->address);
    if (const std::optional<Bytes> fitted = size_up_to(event.address, buffer)) {
      resize(buffer, *fitted, event);
      pool.live.insert(buffer);
    } else if (const TracedBuffer* twin = pool.guessed.newest_of_size(buffer.requested)) {
      TracedBuffer survivor = pool.guessed.extract(twin->address);
      mend_guess(buffer, survivor, event, Certainty::kKnown);
      pool.live.insert(survivor);
    } else {
      emit_free(buffer, event, Certainty::kKnown);
    }
  }
}

void TraceMerger::release(Pool& pool, const Event& event) {
  const TracedBuffer* announced = take_announced(pool, event.requested);
  const TracedBuffer* chosen = announced != nullptr ? announced : pool.live.newest_of_size(event.requested);
  if (chosen == nullptr) return enqueue(event);
  TracedBuffer buffer = pool.live.extract(chosen->address);
  const bool is_in_doubt =
      announced != nullptr ? has_twin_beside(pool, buffer) : pool.live.newest_of_size(event.requested) != nullptr;
  if (!is_in_doubt) return emit_free(buffer, event, Certainty::kKnown);
  buffer.free_position = queued_;
  pool.guessed.insert(buffer);
  emit_free(buffer, event, Certainty::kGuessed);
}

// While another thread's line is still to come, an id that was only counted is one short, and may be the neighbour's.
bool TraceMerger::has_twin_beside(const Pool& pool, const TracedBuffer& buffer) {
  if (buffer.recorded) return false;
  const TracedBuffer* neighbour = pool.live.with_id(buffer.id - 1);
  return neighbour != nullptr && !neighbour->recorded && neighbour->requested == buffer.requested;
}

// The buffer of this size whose free a record has announced, if there is one.
const TracedBuffer* TraceMerger::take_announced(Pool& pool, Bytes requested) {
  std::vector<int64_t>& ids = pool.announced_frees;
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const TracedBuffer* buffer = pool.live.with_id(*id);
    if (buffer == nullptr || buffer->requested != requested) continue;
    ids.erase(std::next(id).base());
    return buffer;
  }
  if (ids.empty()) return nullptr;
  return take_swapped(pool, requested);
}

// An id that no record has confirmed was only counted out, so the last announcement may mean a neighbour.
const TracedBuffer* TraceMerger::take_swapped(Pool& pool, Bytes requested) {
  std::vector<int64_t>& ids = pool.announced_frees;
  const TracedBuffer* supposed = pool.live.with_id(ids.back());
  if (supposed != nullptr && supposed->recorded) return nullptr;
  for (int64_t distance = 1; distance <= kSwapDistance; ++distance) {
    for (const int64_t id : {ids.back() - distance, ids.back() + distance}) {
      const TracedBuffer* neighbour = pool.live.with_id(id);
      if (neighbour == nullptr || neighbour->requested != requested || neighbour->recorded) continue;
      if (supposed != nullptr) set_id(pool.live, supposed->address, id);
      ids.pop_back();
      return neighbour;
    }
  }
  if (supposed == nullptr) ids.pop_back();
  return nullptr;
}

// For an allocation or an output record with an address.
void TraceMerger::apply_record(Pool& pool, const Event& record) {
  const bool is_output = record.kind == RecordKind::kTensorOutput;
  revive_if_guessed(pool, record);
  const TracedBuffer* known = pool.live.at(record.address);
  if (known == nullptr) {
    // Before the trace began, or its line was lost.
    const bool from_before_trace = record.id <= pool.ids.last() - pool.allocations;
    if (from_before_trace || !is_output) return enqueue(record);
    // An output that was merely freed early must not come back, but still shows that its kernel ran.
    return enqueue(
        {.kind = record.kind, .first_output = record.first_output, .kernel = record.kernel, .step_id = record.step_id});
  }
  TracedBuffer buffer = *known;
  const bool has_news = !is_output || !buffer.exact || (record.id != buffer.id && record.id > 0);
  if (has_news) {
    const Event* allocation = learn_from(pool, record, buffer);
    if (allocation != nullptr && !is_output) return;
  }
  Event naming = record;
  naming.kind = RecordKind::kTensorOutput;
  naming.traced = true;
  naming.id = key_of(buffer);
  enqueue(naming);
}

// A record about a buffer shows that it was not the one freed.
void TraceMerger::revive_if_guessed(Pool& pool, const Event& record) {
  if (pool.live.at(record.address) != nullptr || pool.guessed.at(record.address) == nullptr) return;
  TracedBuffer survivor = pool.guessed.extract(record.address);
  const TracedBuffer* twin = pool.live.newest_of_size(survivor.requested);
  if (twin == nullptr) return confirm_free(survivor, record);
  TracedBuffer freed = pool.live.extract(twin->address);
  mend_guess(freed, survivor, record, Certainty::kGuessed);
  pool.guessed.insert(freed);
  pool.live.insert(survivor);
}

// Takes over what the record knows. Returns the buffer's allocation, if that is still in the queue.
Event* TraceMerger::learn_from(Pool& pool, const Event& record, TracedBuffer& buffer) {
  pool.live.extract(buffer.address);
  if (has_usable_id(record) && record.id != buffer.id) adopt_id(pool, record, buffer);
  if (record.kind != RecordKind::kRawAllocation && record.bytes >= round_to_chunk(buffer.requested)) {
    resize(buffer, record.bytes, record);
    buffer.exact = true;
  }
  if (record.is_allocation_record()) buffer.recorded = true;
  if (record.kind == RecordKind::kRawAllocation) buffer.raw = true;
  pool.live.insert(buffer);

  Event* allocation = still_queued(buffer.queue_position);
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
void TraceMerger::adopt_id(Pool& pool, const Event& record, TracedBuffer& buffer) {
  const bool count_is_lost = std::abs(record.id - buffer.id) > IdCount::kLost;
  if (count_is_lost && record.is_allocation_record()) {
    pool.ids.restart_at(record.id + pool.allocations - buffer.serial);
  } else if (!count_is_lost && record.id < buffer.id && record.is_allocation_record()) {
    shift_counted_ids(pool.live, record.id, buffer.id);
  } else if (const TracedBuffer* rival = pool.live.with_id(record.id)) {
    set_id(pool.live, rival->address, buffer.id);
  } else if (record.id > pool.ids.last() && !count_is_lost) {
    pool.ids.run_ahead(buffer.id, record.id, record.thread);
  }
  buffer.id = record.id;
}

// The free that `survivor` was given is that of `freed`. While it is in the queue, no one need know.
void TraceMerger::mend_guess(TracedBuffer& freed, TracedBuffer& survivor, const Event& cause, Certainty certainty) {
  Event* free = still_queued(survivor.free_position);
  if (free != nullptr && freed.live_position < survivor.free_position) {
    freed.free_position = survivor.free_position;
    free->id = key_of(freed);
    free->guessed = certainty == Certainty::kGuessed;
  } else {
    freed.free_position = queued_;
    survivor.live_position = queued_;
    enqueue({.kind = RecordKind::kWrongGuess,
             .guessed = certainty == Certainty::kGuessed,
             .allocator = cause.allocator,
             .id = key_of(freed),
             .traced_id = key_of(survivor),
             .time_micros = cause.time_micros});
  }
  // Its estimate may have been cut down while it was taken for freed.
  if (!survivor.exact) emit_size(survivor, cause);
}

void TraceMerger::confirm_free(const TracedBuffer& buffer, const Event& cause) {
  if (Event* free = still_queued(buffer.free_position)) {
    free->guessed = false;
  } else {
    emit_free(buffer, cause, Certainty::kKnown);
  }
}

void TraceMerger::resize(TracedBuffer& buffer, Bytes bytes, const Event& cause) {
  if (buffer.bytes == bytes) return;
  buffer.bytes = bytes;
  if (Event* allocation = still_queued(buffer.queue_position)) {
    allocation->bytes = bytes;
  } else {
    emit_size(buffer, cause);
  }
}

void TraceMerger::emit_size(const TracedBuffer& buffer, const Event& cause) {
  enqueue({.kind = RecordKind::kCorrection,
           .allocator = cause.allocator,
           .id = key_of(buffer),
           .bytes = buffer.bytes,
           .time_micros = cause.time_micros});
}

void TraceMerger::emit_free(const TracedBuffer& buffer, const Event& cause, Certainty certainty) {
  enqueue({.kind = RecordKind::kTensorDeallocation,
           .traced = true,
           .guessed = certainty == Certainty::kGuessed,
           .allocator = cause.allocator,
           .id = key_of(buffer),
           .time_micros = cause.time_micros});
}

KernelId TraceMerger::label_for(Bytes requested) {
  KernelId& label = labels_[requested];
  if (label.empty()) label = names_.label_by_size(requested);
  return label;
}

Event* TraceMerger::still_queued(uint64_t position) {
  if (position < released_) return nullptr;
  return &queue_[position % kQueueLength];
}

void TraceMerger::enqueue(const Event& event) {
  if (queued_ - released_ == kQueueLength) sink_.on_event(queue_[released_++ % kQueueLength]);
  queue_[queued_++ % kQueueLength] = event;
}

}  // namespace mlog
