#include "replay/events/traced_pool.h"

#include <algorithm>

namespace mlog {
namespace {

// So few addresses share a hint that it seldom fails, and all of them fit in the processor's cache.
constexpr size_t kHintsForEachBuffer = 8;
constexpr size_t kMostHints = 16'384;

// A kernel that works through a dataset may allocate without end, and a chain of others may hand on all that it made.
constexpr size_t kMostHandles = 16;

}  // namespace

[[gnu::noinline]] void Regions::add(uint64_t start, Bytes bytes) {
  ends_[start] = start + static_cast<uint64_t>(bytes);
  if (!joins_) return;
  join_with_next(start);
  if (const auto added = ends_.find(start); added != ends_.begin()) join_with_next(std::prev(added)->first);
}

std::optional<uint64_t> Regions::note_buffer(uint64_t address, Bytes bytes) {
  const std::optional<uint64_t> end = end_at(address);
  if (joins_ || !end || *end - address >= static_cast<uint64_t>(bytes) || !ends_.contains(*end)) return end;
  join_all();
  return end_at(address);
}

[[gnu::noinline]] void Regions::join_all() {
  joins_ = true;
  for (auto region = ends_.begin(); region != ends_.end();) {
    const uint64_t start = region->first;
    join_with_next(start);
    region = ends_.upper_bound(start);
  }
}

std::optional<uint64_t> Regions::end_at(uint64_t address) const {
  auto region = ends_.upper_bound(address);
  if (region == ends_.begin()) return std::nullopt;
  --region;
  if (region->second <= address) return std::nullopt;
  return region->second;
}

void Regions::join_with_next(uint64_t start) {
  uint64_t end = ends_[start];
  for (auto next = ends_.upper_bound(start); next != ends_.end() && next->first == end; next = ends_.erase(next)) {
    end = next->second;
  }
  ends_[start] = end;
}

TracedBuffer* TracedPool::Neighbours::overlapping(uint64_t address, Bytes size) const {
  if (at_or_above != nullptr && at_or_above->address - address < static_cast<uint64_t>(size)) return at_or_above;
  if (below != nullptr && address - below->address < static_cast<uint64_t>(below->bytes)) return below;
  return nullptr;
}

[[gnu::noinline]] Slot& TracedPool::add_address(TracedState state, uint64_t address) {
  Index& index = index_of(state);
  // Dropping the stale entries only once they are the most keeps the work in proportion to the buffers.
  constexpr size_t kNotWorthDropping = 1024;
  if (index.by_address.size() > 2 * index.size + kNotWorthDropping) {
    for (auto entry = index.by_address.begin(); entry != index.by_address.end();) {
      entry = is_stale(state, *entry) ? drop_entry(index.by_address, entry) : std::next(entry);
    }
  }
  return index.by_address[address];
}

[[gnu::noinline]] TracedPool::ByAddress::iterator TracedPool::drop_entry(ByAddress& by_address,
                                                                         ByAddress::iterator entry) {
  return by_address.erase(entry);
}

void TracedPool::enter(TracedState state, TracedBuffer& buffer, Slot* entry) {
  if (entry == nullptr) entry = &add_address(state, buffer.address);
  *entry = buffers_.slot_of(buffer);
  buffer.state = state;
  Index& index = index_of(state);
  ++index.size;
  link(buffer, at_or_add(index.by_size, buffer.requested).ring_of(buffer));
  if (state == TracedState::kLive) list_by_id(buffer);
}

void TracedPool::leave(TracedBuffer& buffer) {
  if (buffer.state == TracedState::kLive) {
    live_by_id_.remove(buffers_, buffers_.slot_of(buffer));
  } else {
    free_positions_.erase(buffers_.slot_of(buffer));
  }
  Index& index = index_of(buffer.state);
  buffer.state = TracedState::kGone;
  --index.size;
  unlink(buffer, at_or_add(index.by_size, buffer.requested).ring_of(buffer));
}

bool TracedPool::is_stale(TracedState state, const ByAddress::value_type& entry) const {
  const TracedBuffer& buffer = buffers_[entry.second];
  return buffer.address != entry.first || buffer.state != state;
}

void TracedPool::mark_as_recorded(TracedBuffer& live) {
  if (live.recorded) return;
  SameSize& same_size = at_or_add(live_.by_size, live.requested);
  unlink(live, same_size.unrecorded);
  live.recorded = true;
  link(live, same_size.recorded);
}

TracedPool::Neighbours TracedPool::neighbours_of(TracedState state, uint64_t address) {
  ByAddress& by_address = index_of(state).by_address;
  Neighbours neighbours;
  auto entry = by_address.upper_bound(address);
  while (entry != by_address.end() && is_stale(state, *entry)) entry = drop_entry(by_address, entry);
  if (entry != by_address.end()) neighbours.at_or_above = &buffers_[entry->second];
  while (entry != by_address.begin()) {
    const auto before = std::prev(entry);
    if (before->first == address) {
      if (!is_stale(state, *before)) neighbours.at_or_above = &buffers_[before->second];
      entry = before;
    } else if (is_stale(state, *before)) {
      entry = drop_entry(by_address, before);
    } else {
      neighbours.below = &buffers_[before->second];
      break;
    }
  }
  if (entry != by_address.end() && entry->first == address) neighbours.entry = &entry->second;
  return neighbours;
}

TracedBuffer* TracedPool::newest_of_size(TracedState state, Bytes requested) {
  const IntegerMap<Bytes, SameSize>& by_size = index_of(state).by_size;
  const auto entry = by_size.find(requested);
  if (entry == by_size.end()) return nullptr;
  if (entry->second.unrecorded != kNoSlot) return &buffers_[entry->second.unrecorded];
  if (entry->second.recorded != kNoSlot) return &buffers_[entry->second.recorded];
  return nullptr;
}

TracedBuffer* TracedPool::oldest_unrecorded(Bytes requested) {
  const TracedBuffer* newest = newest_of_size(TracedState::kLive, requested);
  return newest == nullptr || newest->recorded ? nullptr : &buffers_[newest->newer];
}

bool TracedPool::has_several_of_size(TracedState state, Bytes requested) {
  const TracedBuffer* newest = newest_of_size(state, requested);
  if (newest == nullptr) return false;
  if (newest->older != buffers_.slot_of(*newest)) return true;
  return !newest->recorded && index_of(state).by_size.at(requested).recorded != kNoSlot;
}

void TracedPool::link(TracedBuffer& buffer, Slot& newest) {
  const Slot slot = buffers_.slot_of(buffer);
  if (newest == kNoSlot) {
    newest = slot;
    buffer.newer = slot;
    buffer.older = slot;
    return;
  }
  // The newest and the oldest both go between the two ends of the ring.
  buffer.older = newest;
  if (comes_before(buffers_[newest].serial, buffer.serial)) {
    newest = slot;
  } else {
    buffer.older = next_older_than(buffer, newest);
  }
  buffer.newer = buffers_[buffer.older].newer;
  buffers_[buffer.older].newer = slot;
  buffers_[buffer.newer].older = slot;
}

void TracedPool::unlink(const TracedBuffer& buffer, Slot& newest) {
  const Slot slot = buffers_.slot_of(buffer);
  buffers_[buffer.older].newer = buffer.newer;
  buffers_[buffer.newer].older = buffer.older;
  if (buffer.older == slot) {
    newest = kNoSlot;
  } else if (newest == slot) {
    newest = buffer.older;
  }
}

Slot TracedPool::next_older_than(const TracedBuffer& buffer, Slot newest) const {
  // The order only decides a guess, which is not worth quadratic time.
  constexpr int kMostPassed = 256;
  const TracedBuffer& oldest = buffers_[buffers_[newest].newer];
  if (comes_before(buffer.serial, oldest.serial)) return newest;
  Slot next = buffers_[newest].older;
  for (int passed = 0; passed < kMostPassed && comes_before(buffer.serial, buffers_[next].serial); ++passed) {
    next = buffers_[next].older;
  }
  return next;
}

TracedBuffer& TracedPool::add(const TracedBuffer& buffer, Slot* entry) {
  const Slot slot = buffers_.add(buffer);
  if (hints_.size() < kMostHints && hints_.size() < slot * kHintsForEachBuffer)
    hints_.assign(2 * hints_.size(), kNoSlot);
  hint_for(buffer.address) = slot;
  TracedBuffer& added = buffers_[slot];
  enter(TracedState::kLive, added, entry);
  return added;
}

void TracedPool::remove(TracedBuffer& buffer) {
  leave(buffer);
  buffers_.vacate(buffers_.slot_of(buffer));
}

[[gnu::noinline]] void TracedPool::guess_free(TracedBuffer& live, Ordinal position) {
  leave(live);
  enter(TracedState::kGuessed, live);
  free_positions_[buffers_.slot_of(live)] = position;
}

void TracedPool::take_back_guess(TracedBuffer& guessed) {
  leave(guessed);
  enter(TracedState::kLive, guessed);
}

void TracedPool::set_id(TracedBuffer& live, int64_t id) {
  if (id == live.id && live_with_id(id) == &live) return;
  live_by_id_.remove(buffers_, buffers_.slot_of(live));
  live.id = id;
  list_by_id(live);
}

TracedBuffer* TracedPool::at(uint64_t address) {
  const Slot hint = hint_for(address);
  if (hint != kNoSlot && buffers_[hint].address == address && buffers_[hint].state != TracedState::kGone) {
    return &buffers_[hint];
  }
  return search_at(address);
}

[[gnu::noinline]] TracedBuffer* TracedPool::search_at(uint64_t address) {
  for (const TracedState state : {TracedState::kLive, TracedState::kGuessed}) {
    const ByAddress& by_address = index_of(state).by_address;
    const auto entry = by_address.find(address);
    if (entry == by_address.end() || is_stale(state, *entry)) continue;
    hint_for(address) = entry->second;
    return &buffers_[entry->second];
  }
  return nullptr;
}

TracedBuffer* TracedPool::live_with_id(int64_t id) {
  const Slot slot = live_by_id_.find(buffers_, {{}, id});
  if (slot == kNoSlot) return nullptr;
  return &buffers_[slot];
}

TracedBuffer* TracedPool::find(Handle handle) {
  TracedBuffer& buffer = buffers_[handle.slot];
  return buffer.serial == handle.serial && buffer.state != TracedState::kGone ? &buffer : nullptr;
}

void TracedPool::list_by_id(const TracedBuffer& buffer) {
  if (buffer.id == 0) return;
  const Slot rival = live_by_id_.find(buffers_, buffer_id_of(buffer));
  if (rival != kNoSlot) live_by_id_.remove(buffers_, rival);
  live_by_id_.add(buffers_, buffers_.slot_of(buffer));
}

void KernelBuffers::begin(TracedPool& pool, uint32_t thread, KernelId kernel, std::span<const KernelId> inputs) {
  gathered_.clear();
  for (const KernelId input : inputs) {
    if (input.index < kernels_.size()) add_outputs(pool, kernels_[input.index], gathered_);
  }
  Kernel& begun = at_or_add(kernels_, kernel);
  begun.made.clear();
  begun.taken = gathered_;
  at_or_add(running_, thread) = kernel;
}

// A kernel that has left no buffer of its own hands on what it took.
void KernelBuffers::add_outputs(TracedPool& pool, const Kernel& source, Handles& taken) {
  const auto exists = [&](TracedPool::Handle handle) { return pool.find(handle) != nullptr; };
  for (const TracedPool::Handle handle : std::ranges::any_of(source.made, exists) ? source.made : source.taken) {
    if (taken.size() < kMostHandles && exists(handle) && std::ranges::count(taken, handle) == 0)
      taken.push_back(handle);
  }
}

void KernelBuffers::note_made(uint32_t thread, TracedPool::Handle buffer) {
  const auto running = running_.find(thread);
  if (running == running_.end()) return;
  Handles& made = kernels_[running->second.index].made;
  if (made.size() == kMostHandles) made.erase(made.begin());
  made.push_back(buffer);
}

TracedBuffer* KernelBuffers::likeliest_freed(TracedPool& pool, uint32_t thread, Bytes requested) const {
  // Most buffers die young.
  TracedBuffer* newest = pool.newest_of_size(TracedState::kLive, requested);
  const auto running = running_.find(thread);
  if (running == running_.end()) return newest;
  const Kernel& kernel = kernels_[running->second.index];
  const Candidates own = candidates_among(pool, kernel.made, requested);
  // Of several that it has made, the later ones are scratch memory. One alone may be its output.
  if (own.count > 1) return own.last;
  // A kernel that works in place writes its output over the first input that fits.
  if (TracedBuffer* input = candidates_among(pool, kernel.taken, requested).last) return input;
  if (own.last == nullptr) return newest;
  return kernel.made.size() == 1 ? &pool.older_than(*own.last) : own.last;
}

// A recorded buffer is none, since a record would have announced its free.
KernelBuffers::Candidates KernelBuffers::candidates_among(TracedPool& pool, const Handles& handles, Bytes requested) {
  Candidates found;
  for (const TracedPool::Handle handle : handles) {
    TracedBuffer* buffer = pool.find(handle);
    if (buffer != nullptr && buffer->state == TracedState::kLive && !buffer->recorded && buffer->requested == requested)
      found = {.count = found.count + 1, .last = buffer};
  }
  return found;
}

}  // namespace mlog
