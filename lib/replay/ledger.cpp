#include "replay/ledger.h"

#include <algorithm>

#include "tf/step_ids.h"

namespace mlog {

void Ledger::apply(const Event& event) {
  switch (event.kind) {
    case RecordKind::kTensorOutput:
      output(event);
      break;
    case RecordKind::kTensorAllocation:
      allocate(event, Origin::kTensor);
      break;
    case RecordKind::kRawAllocation:
      allocate(event, Origin::kRaw);
      break;
    case RecordKind::kTraceAllocation:
      allocate(event, Origin::kUnnamed);
      break;
    case RecordKind::kTensorDeallocation:
      free_tensor(event);
      break;
    case RecordKind::kRawDeallocation:
      free_raw(event);
      break;
    case RecordKind::kTraceFree:  // The trace merger lets through only those that it could not match.
      books_.ids(event.allocator).count_unmatched_free();
      break;
    case RecordKind::kTracePeak:
      books_.on_reported_peak(event.allocator, event.bytes);
      break;
    case RecordKind::kCorrection:
      correct(event);
      break;
    case RecordKind::kStep:
    case RecordKind::kStepBoundary:
    case RecordKind::kTraceRegion:
    case RecordKind::kTraceCreation:
    case RecordKind::kFailurePlace:
      break;
  }
}

void Ledger::allocate(const Event& event, Origin origin) {
  // A tensor without elements is logged without a buffer.
  if (event.id == 0 && event.bytes == 0) return;
  if (!admit(event)) return;
  const Buffer buffer = make_buffer(event, origin);
  books_.on_allocation(buffer);
  if (event.id == 0) return books_.on_untracked(buffer);
  if (event.traced) books_.on_traced(event.allocator, event.estimated);
  if (live_.find(event.allocator, event.id) != nullptr) {
    books_.ids(event.allocator).count_collision();
    release(event.allocator, event.id, false);
  }
  books_.ids(event.allocator).count_allocated(event.id);
  open(event.id, buffer);
}

void Ledger::output(const Event& event) {
  if (event.id == 0) {
    if (!event.allocator.empty()) books_.ids(event.allocator).count_without_id();
    return;
  }
  Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr) {
    if (event.traced || !admit(event)) return;
    books_.on_inferred(event.allocator, event.id);
    open(event.id, make_buffer(event, Origin::kInferred));
  } else if (buffer->origin == Origin::kUnnamed) {
    const Buffer before = *buffer;
    buffer->origin = Origin::kTensor;
    buffer->kernel = event.kernel;
    buffer->dtype = event.dtype;
    buffer->shape = event.shape;
    buffer->site = books_.site_of(*buffer);
    books_.on_amend(before, *buffer);
  } else if (event.kernel != buffer->kernel) {
    // The name that the user knows is the last real one within the call that made it.
    const bool is_better = books_.position().owner == buffer->owner && !traits_[event.kernel].pass_through;
    if (is_better || buffer->later_name.empty()) buffer->later_name = event.kernel;
  }
}

void Ledger::free_tensor(const Event& event) {
  if (event.id == 0) {
    books_.ids(event.allocator).count_without_id();
  } else if (!release(event.allocator, event.id, true)) {
    books_.on_unmatched_free(event.allocator, event.id);
  }
}

void Ledger::free_raw(const Event& event) {
  const std::tuple key{event.allocator, event.step_id, event.kernel};
  if (event.deferred) {
    ++pending_deferred_frees_[key];
  } else if (const auto pending = pending_deferred_frees_.find(key); pending != pending_deferred_frees_.end()) {
    // The id in this second record was looked up after the free, and may be another buffer's.
    --pending->second;
    if (pending->second == 0) pending_deferred_frees_.erase(pending);
    return;
  }
  const Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr || buffer->origin == Origin::kRaw) return free_tensor(event);
  books_.ids(event.allocator).count_unmatched_free();
}

void Ledger::correct(const Event& event) {
  Buffer* buffer = live_.find(event.allocator, event.id);
  if (buffer == nullptr || !admit(event)) return;
  const Buffer before = *buffer;
  // The buffers at an earlier peak must still add up to it, so the new size counts only from now.
  if (event.bytes != buffer->bytes) buffer->born = books_.position().time;
  buffer->bytes = event.bytes;
  buffer->address = event.address;
  books_.on_amend(before, *buffer);
}

// Bounding the sum of all sizes means that no total anywhere can overflow.
bool Ledger::admit(const Event& event) {
  const Bytes bytes = std::max(event.bytes, event.requested);
  if (bytes > kMaxBytes - admitted_bytes_) {
    ++overflowing_sizes_;
    return false;
  }
  admitted_bytes_ += bytes;
  return true;
}

Buffer Ledger::make_buffer(const Event& event, Origin origin) const {
  Buffer buffer{.id = event.id,
                .bytes = event.bytes,
                .requested = event.requested,
                .address = event.address,
                .born = books_.position().time,
                .owner = books_.position().owner,
                .allocator = event.allocator,
                .kernel = event.kernel,
                .shape = event.shape,
                .dtype = event.dtype,
                .origin = origin};
  if (event.traced) buffer.id = event.traced_id;
  if (is_special_step_id(event.step_id)) buffer.special_step_id = static_cast<int8_t>(event.step_id);
  return buffer;
}

void Ledger::open(int64_t key, Buffer buffer) {
  // An inferred buffer's free may never be logged, but two buffers cannot share an address.
  while (const auto stale = live_.inferred_overlapping(buffer.allocator, buffer.address, buffer.bytes)) {
    release(buffer.allocator, *stale, false);
  }
  buffer.site = books_.site_of(buffer);
  live_.insert(key, buffer);
  books_.on_open(buffer);
}

bool Ledger::release(AllocatorId allocator, int64_t key, bool logged) {
  std::optional<Buffer> buffer = live_.extract(allocator, key);
  if (!buffer) return false;
  buffer->freed = books_.position().time;
  buffer->freed_span = books_.position().span;
  buffer->free_logged = logged;
  books_.on_release(*buffer);
  return true;
}

}  // namespace mlog
