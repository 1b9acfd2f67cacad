#include "replay/trace_merger.h"

#include <algorithm>

#include "read/notice.h"

namespace mlog {
namespace {

constexpr size_t kQueueLength = 1024;
constexpr size_t kMaxAnnouncedFrees = 64;
// Threads swap neighbouring ids. A larger difference means that the count itself is off.
constexpr int64_t kSwapDistance = 32;
constexpr int64_t kLostCount = 256;
constexpr int64_t kHighestId = INT64_MAX / 2;

// Real ids are positive, so these never meet one.
int64_t key_of(const TracedBuffer& buffer) { return -buffer.serial; }

void set_id(BufferIndex& buffers, uint64_t address, int64_t id) {
  TracedBuffer buffer = buffers.extract(address);
  buffer.id = id;
  buffers.insert(buffer);
}

}  // namespace

void TraceMerger::push(const Event& event) {
  if (queue_.empty() && event.kind != EventKind::kTraceAllocation && event.kind != EventKind::kTraceRegion) {
    return sink_.on_event(event);
  }
  queue_.resize(kQueueLength);
  if (!merge(pool_of(event.allocator), event)) enqueue(event);
}

void TraceMerger::finish() {
  while (released_ < queued_) sink_.on_event(queue_[released_++ % kQueueLength]);
}

TraceMerger::Pool& TraceMerger::pool_of(AllocatorId allocator) {
  std::unique_ptr<Pool>& pool = grown_to(pools_, allocator);
  if (!pool) pool = std::make_unique<Pool>();
  return *pool;
}

// Returns false for an event that the trace has no bearing on.
bool TraceMerger::merge(Pool& pool, const Event& event) {
  using enum EventKind;
  if (event.kind == kTraceRegion) pool.region_ends[event.address] = event.address + static_cast<uint64_t>(event.bytes);
  if (event.kind == kTraceAllocation) pool.traced = true;
  if (!pool.traced) return false;
  const bool has_id = event.id > 0 && event.id < kHighestId;
  switch (event.kind) {
    case kTraceAllocation:
      allocate(pool, event);
      return true;
    case kTraceFree:
      release(pool, event);
      return true;
    case kTensorAllocation:
    case kRawAllocation:
    case kTensorOutput:
      if (event.address == 0) return false;
      describe(pool, event);
      return true;
    case kTensorDeallocation:
    case kRawDeallocation: {
      const TracedBuffer* buffer = pool.live.with_id(event.id);
      // The second record of a deferred free can bear the id of an unrelated tensor.
      const bool mistaken = event.kind == kRawDeallocation && buffer != nullptr && buffer->recorded && !buffer->raw;
      if (has_id && !mistaken) pool.announced_frees.push_back(event.id);
      if (pool.announced_frees.size() > kMaxAnnouncedFrees) pool.announced_frees.erase(pool.announced_frees.begin());
      return false;  // It may also close a buffer from before the trace began.
    }
    default:
      return false;
  }
}

void TraceMerger::allocate(Pool& pool, const Event& event) {
  make_room(pool, event);
  // Free chunks merge, so the one that served this request ran up to the next buffer or the region's end.
  std::optional<uint64_t> end;
  if (auto region = pool.region_ends.upper_bound(event.address); region != pool.region_ends.begin()) {
    if ((--region)->second > event.address) end = region->second;
  }
  if (const TracedBuffer* next = pool.live.next_after(event.address))
    end = std::min(end.value_or(next->address), next->address);
  std::optional<Bytes> available;
  if (end) available = static_cast<Bytes>(std::min<uint64_t>(*end - event.address, kMaxBytes));

  const TracedBuffer buffer{.serial = ++pool.allocations,
                            .id = ++pool.last_id,
                            .address = event.address,
                            .requested = event.requested,
                            .bytes = chunk_size_for(event.requested, available),
                            .queue_position = queued_};
  pool.live.insert(buffer);
  enqueue({.kind = EventKind::kTraceAllocation,
           .traced = true,
           .estimated = true,
           .allocator = event.allocator,
           .kernel = label_for(event.requested),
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
  while (const TracedBuffer* confirmed = pool.guessed.overlapping(event.address, size))
    pool.guessed.extract(confirmed->address);
  while (const TracedBuffer* found = pool.live.overlapping(event.address, size)) {
    TracedBuffer buffer = pool.live.extract(found->address);
    const auto before = static_cast<Bytes>(event.address - buffer.address);
    if (buffer.address < event.address && before >= buffer.requested) {
      resize(buffer, before, event);
    } else if (const TracedBuffer* twin = pool.guessed.newest_of_size(buffer.requested)) {
      take_place_of(buffer, pool.guessed.extract(twin->address), event);
    } else {
      emit_free(buffer, event);
      continue;
    }
    pool.live.insert(buffer);
  }
}

void TraceMerger::release(Pool& pool, const Event& event) {
  const TracedBuffer* announced = take_announced(pool, event.requested);
  const TracedBuffer* found = announced != nullptr ? announced : pool.live.newest_of_size(event.requested);
  if (found == nullptr) return enqueue(event);
  const TracedBuffer buffer = pool.live.extract(found->address);
  if (announced == nullptr && pool.live.newest_of_size(event.requested) != nullptr) pool.guessed.insert(buffer);
  emit_free(buffer, event);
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

void TraceMerger::describe(Pool& pool, const Event& record) {
  const bool output = record.kind == EventKind::kTensorOutput;
  // A record about a buffer shows that it was not the one freed.
  if (pool.live.at(record.address) == nullptr && pool.guessed.at(record.address) != nullptr) {
    const TracedBuffer survivor = pool.guessed.extract(record.address);
    if (const TracedBuffer* twin = pool.live.newest_of_size(survivor.requested)) {
      TracedBuffer buffer = pool.live.extract(twin->address);
      pool.guessed.insert(buffer);
      take_place_of(buffer, survivor, record);
      pool.live.insert(buffer);
    }
  }
  const TracedBuffer* known = pool.live.at(record.address);
  if (known == nullptr) {
    // Before the trace began, or its line was lost. An output that was merely freed early must not come back.
    const bool from_before = record.id <= pool.last_id - pool.allocations || !output;
    Event activity = record;
    if (!from_before)
      activity = {
          .kind = record.kind, .first_output = record.first_output, .kernel = record.kernel, .step_id = record.step_id};
    return enqueue(activity);
  }
  TracedBuffer buffer = *known;
  Event* allocation = nullptr;
  if (!output || !buffer.exact || (record.id != buffer.id && record.id > 0)) allocation = adopt(pool, record, buffer);
  if (allocation != nullptr && !output) return;
  Event naming = record;
  naming.kind = EventKind::kTensorOutput;
  naming.traced = true;
  naming.id = key_of(buffer);
  enqueue(naming);
}

// Takes over what the record knows. Returns the buffer's allocation, if that is still in the queue.
Event* TraceMerger::adopt(Pool& pool, const Event& record, TracedBuffer& buffer) {
  pool.live.extract(buffer.address);
  if (record.id > 0 && record.id < kHighestId && record.id != buffer.id) {
    if (record.is_allocation_record() && std::abs(record.id - buffer.id) > kLostCount) {
      pool.last_id = record.id + pool.allocations - buffer.serial;
    } else if (const TracedBuffer* rival = pool.live.with_id(record.id)) {
      set_id(pool.live, rival->address, buffer.id);
    }
    buffer.id = record.id;
  }
  if (record.kind != EventKind::kRawAllocation && record.bytes >= round_to_chunk(buffer.requested)) {
    resize(buffer, record.bytes, record);
    buffer.exact = true;
  }
  buffer.recorded = buffer.recorded || record.is_allocation_record();
  buffer.raw = buffer.raw || record.kind == EventKind::kRawAllocation;
  pool.live.insert(buffer);

  Event* allocation = still_queued(buffer);
  if (allocation == nullptr) return nullptr;
  allocation->estimated = !buffer.exact;
  allocation->traced_id = buffer.id;
  if (allocation->kind == EventKind::kTraceAllocation) {
    allocation->kind = EventKind::kTensorAllocation;
    allocation->kernel = record.kernel;
    allocation->dtype = record.dtype;
    allocation->shape = record.shape;
    if (record.is_allocation_record()) allocation->step_id = record.step_id;
  }
  return allocation;
}

// The guess was wrong: `buffer` was freed, and `survivor` lives on. The free has gone out, so the two trade places.
void TraceMerger::take_place_of(TracedBuffer& buffer, const TracedBuffer& survivor, const Event& cause) {
  buffer.address = survivor.address;
  buffer.id = survivor.id;
  buffer.bytes = survivor.bytes;
  enqueue({.kind = EventKind::kResize,
           .allocator = cause.allocator,
           .id = key_of(buffer),
           .bytes = buffer.bytes,
           .address = buffer.address,
           .time_micros = cause.time_micros});
}

void TraceMerger::resize(TracedBuffer& buffer, Bytes bytes, const Event& cause) {
  if (std::exchange(buffer.bytes, bytes) == bytes) return;
  if (Event* allocation = still_queued(buffer)) {
    allocation->bytes = bytes;
  } else {
    enqueue({.kind = EventKind::kResize,
             .allocator = cause.allocator,
             .id = key_of(buffer),
             .bytes = bytes,
             .address = buffer.address,
             .time_micros = cause.time_micros});
  }
}

void TraceMerger::emit_free(const TracedBuffer& buffer, const Event& cause) {
  enqueue({.kind = EventKind::kTensorDeallocation,
           .traced = true,
           .allocator = cause.allocator,
           .id = key_of(buffer),
           .time_micros = cause.time_micros});
}

KernelId TraceMerger::label_for(Bytes requested) {
  KernelId& label = labels_[requested];
  if (label == KernelId::kNone) label = names_.kernel(std::string(kUnnamedPrefix) + format_size(requested) + ")");
  return label;
}

Event* TraceMerger::still_queued(const TracedBuffer& buffer) {
  return buffer.queue_position >= released_ ? &queue_[buffer.queue_position % kQueueLength] : nullptr;
}

void TraceMerger::enqueue(const Event& event) {
  if (queued_ - released_ == kQueueLength) sink_.on_event(queue_[released_++ % kQueueLength]);
  queue_[queued_++ % kQueueLength] = event;
}

}  // namespace mlog
