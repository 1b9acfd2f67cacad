#include "replay/events/ledger.h"

#include <algorithm>
#include <utility>

#include "tf/kernels.h"

namespace mlog {

void Ledger::apply(const Event& event, const Position& position) {
  books_.begin_event(position);
  switch (event.kind) {
    case RecordKind::kTensorOutput:
      output(event);
      break;
    case RecordKind::kTensorAllocation:
      allocate(event, event.named_by_agent ? Origin::kCalled : Origin::kTensor);
      break;
    case RecordKind::kRawAllocation:
      allocate(event, event.named_by_agent ? Origin::kCalled : Origin::kRaw);
      break;
    case RecordKind::kTraceAllocation:
      allocate(event, event.named_by_agent ? Origin::kCalled : Origin::kUnnamed);
      break;
    case RecordKind::kTensorDeallocation:
      free_tensor(event);
      break;
    case RecordKind::kRawDeallocation:
      free_raw(event);
      break;
    case RecordKind::kTraceFree:  // The trace merger lets through only those that it could not match.
      books_.on_unmatched_trace_free(event.allocator);
      break;
    case RecordKind::kTracePeak:
      books_.on_reported_peak(event.allocator, event.bytes, PeakTime::kNow);
      break;
    case RecordKind::kCorrection:
      if (Buffer* buffer = live_buffers().find(event.allocator, event.id)) resize(*buffer, event);
      break;
    case RecordKind::kWrongGuess:
      mend_guess(event);
      break;
    case RecordKind::kTraceRegion:
      books_.on_region(event.allocator, event.requested);
      break;
    case RecordKind::kStep:
    case RecordKind::kStepBoundary:
    case RecordKind::kTraceCreation:
    case RecordKind::kOpBegin:
    case RecordKind::kOpEnd:
    case RecordKind::kKernelBegin:
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
      break;
  }
  books_.end_event();
}

[[gnu::noinline, gnu::flatten]] void Ledger::allocate(const Event& event, Origin origin) {
  // A tensor without elements is logged without a buffer.
  if (event.id == 0 && event.bytes == 0) return;
  if (!admit(std::max(event.bytes, event.requested))) return;
  Buffer buffer = make_buffer(event, origin);
  if (origin == Origin::kTensor && (event.only_traced || event.by_executor == ByExecutor::kMadeByKernel)) {
    buffer.reach = Reach::kPassedOn;  // An output record has named it, or else its free will say if it was scratch.
  } else if (origin == Origin::kTensor && event.step_id != kEagerStepId && !is_special_step_id(event.step_id)) {
    buffer.reach = Reach::kNotYetOutput;
    ++made_in_graphs_;
  }
  books_.on_allocation(buffer);
  if (event.id == 0) return books_.on_untracked(buffer);
  if (event.traced) books_.on_traced(event.allocator, event.estimated);
  if (Buffer* earlier = live_buffers().find(event.allocator, event.id)) {
    books_.ids(event.allocator).count_collision();
    release(event.id, *earlier, false);
  }
  books_.ids(event.allocator).count_allocated(event.id);
  open(event.id, buffer);
}

void Ledger::output(const Event& event) {
  if (event.id == 0) {
    if (!event.allocator.empty()) books_.ids(event.allocator).count_without_id();
    return;
  }
  Buffer* buffer = live_buffers().find(event.allocator, event.id);
  if (buffer != nullptr && std::exchange(buffer->reach, Reach::kPassedOn) == Reach::kNotYetOutput) ++output_in_graphs_;
  if (buffer == nullptr) {
    if (event.traced || !admit(std::max(event.bytes, event.requested))) return;
    books_.on_inferred(event.allocator, event.id);
    Buffer inferred = make_buffer(event, Origin::kInferred);
    open(event.id, inferred);
  } else if (buffer->origin == Origin::kUnnamed) {
    const Buffer before = *buffer;
    buffer->origin = Origin::kTensor;
    buffer->block = {};
    buffer->kernel = event.kernel;
    buffer->dtype = event.dtype;
    buffer->shape = event.shape;
    if (!event.place.empty()) buffer->place = event.place;
    if (event.phase != OpPhase::kUnknown) buffer->phase = event.phase;
    buffer->site = books_.site_of(*buffer);
    books_.on_amend(before, *buffer);
  } else if (event.kernel != buffer->kernel) {
    give_later_name(*buffer, event.kernel);
  } else if (buffer->origin == Origin::kInferred && buffer->address == 0 && event.bytes > 0) {
    // Such a buffer stands for many, as the memory from before a profile does, and shrinks as they are freed.
    resize(*buffer, event);
  }
}

// The name that the user knows is the last real one within the call that made it.
void Ledger::give_later_name(Buffer& buffer, KernelId name) {
  const bool is_better = books_.position().owner == buffer.owner && !traits_[name].pass_through;
  if (!is_better && !buffer.later_name.empty()) return;
  books_.on_later_name(buffer, name);
  buffer.later_name = name;
}

void Ledger::free_tensor(const Event& event) {
  if (event.id == 0) return books_.ids(event.allocator).count_without_id();
  AllocatorId allocator = event.allocator;
  // Other writers leave the allocator's name out of a free.
  if (allocator.empty() && !event.traced) allocator = live_buffers().only_holder_of(event.id).value_or(allocator);
  if (Buffer* live = live_buffers().find(allocator, event.id)) {
    if (event.by_executor == ByExecutor::kFreedByItsMaker) live->reach = Reach::kOneKernel;
    const Buffer freed = release(event.id, *live, true);
    if (event.guessed) add_entry(guessed_, key_of_guess(allocator, event.id)) = freed;
  } else if (!event.traced || guessed_.erase(key_of_guess(allocator, event.id)) == 0) {
    books_.on_unmatched_free(event.allocator, event.id);
  }
}

[[gnu::noinline]] void Ledger::free_raw(const Event& event) {
  const std::tuple key{event.allocator, event.step_id, event.kernel};
  if (event.deferred) {
    ++pending_deferred_frees_[key];
  } else if (const auto pending = pending_deferred_frees_.find(key); pending != pending_deferred_frees_.end()) {
    // The id in this second record was looked up after the free, and may be another buffer's.
    --pending->second;
    if (pending->second == 0) pending_deferred_frees_.erase(pending);
    return;
  }
  free_tensor(event);
}

void Ledger::resize(Buffer& buffer, const Event& event) {
  if (event.bytes == buffer.bytes || !admit(std::max<Bytes>(0, event.bytes - buffer.bytes))) return;
  const Buffer before = buffer;
  // The buffers at an earlier peak must still add up to it, so the new size counts only from now.
  buffer.counted_from = books_.position().time;
  buffer.bytes = event.bytes;
  if (event.requested > 0) buffer.requested = std::min(event.requested, event.bytes);
  // The books may keep the old entry in a slot, which moves the others.
  const Buffer after = buffer;
  books_.on_amend(before, after);
}

// Each of the two keeps its own name, id and step.
[[gnu::noinline]] void Ledger::mend_guess(const Event& event) {
  const auto guess = guessed_.find(key_of_guess(event.allocator, event.traced_id));
  if (guess == guessed_.end()) return;
  Buffer survivor = guess->second;
  guessed_.erase(key_of_guess(event.allocator, event.traced_id));
  Buffer* live = live_buffers().find(event.allocator, event.id);
  if (live == nullptr) return;
  const Buffer freed = end(event.id, *live, true);
  if (event.guessed) add_entry(guessed_, key_of_guess(event.allocator, event.id)) = freed;
  survivor.counted_from = books_.position().time;
  survivor.freed = kNever;
  survivor.free_logged = false;
  if (survivor.reach == Reach::kOneKernel) survivor.reach = Reach::kUnknown;
  live_buffers().insert(event.traced_id, survivor);
  books_.on_wrong_guess(freed, survivor);
}

bool Ledger::stayed_in_one_kernel(const Buffer& freed) const {
  // TensorFlow's kernels output most of what they allocate. A log that shows far less has left its outputs out.
  constexpr int64_t kMostMadeForEachOutput = 4;
  if (freed.reach == Reach::kNotYetOutput) return output_in_graphs_ * kMostMadeForEachOutput > made_in_graphs_;
  if (freed.reach == Reach::kPassedOn || freed.born <= running_call_.began) return false;
  // Without records, a function's kernels cannot be told apart.
  return !running_call_.is_function || output_in_graphs_ > 0 || !freed.block.empty();
}

// Bounding the sum of all sizes means that no total anywhere can overflow.
bool Ledger::admit(Bytes bytes) {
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
                .place = event.place,
                .shape = event.shape,
                .block = event.block,
                .dtype = event.dtype,
                .callers = event.callers,
                .origin = origin,
                .phase = event.phase};
  if (event.traced) buffer.id = event.traced_id;
  if (is_special_step_id(event.step_id)) buffer.special_step_id = static_cast<int8_t>(event.step_id);
  return buffer;
}

[[gnu::noinline, gnu::flatten]] void Ledger::open(int64_t key, Buffer& buffer) {
  // An inferred buffer's free may never be logged, but two buffers cannot share an address.
  while (const auto stale = live_buffers().inferred_overlapping(buffer.allocator, buffer.address, buffer.bytes)) {
    release(*stale, *live_buffers().find(buffer.allocator, *stale), false);
  }
  buffer.site = books_.site_of(buffer);
  live_buffers().insert(key, buffer);
  books_.on_open(buffer);
}

[[gnu::noinline, gnu::flatten]] Buffer Ledger::release(int64_t key, Buffer& live, bool logged) {
  const Buffer buffer = end(key, live, logged);
  books_.on_release(buffer);
  return buffer;
}

Buffer Ledger::end(int64_t key, Buffer& live, bool logged) {
  Buffer buffer = live;
  live_buffers().remove(key, live);
  buffer.freed = books_.position().time;
  buffer.freed_span = books_.position().span;
  buffer.free_logged = logged;
  if (stayed_in_one_kernel(buffer)) buffer.reach = Reach::kOneKernel;
  return buffer;
}

}  // namespace mlog
