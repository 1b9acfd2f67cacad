#include "replay/events/buffer_store.h"

#include <algorithm>
#include <iterator>

#include "replay/events/event.h"

namespace mlog {
namespace {

size_t index_of_traced(int64_t key) { return static_cast<size_t>(-1 - key); }

bool has_extent(const Buffer& buffer) {
  return buffer.origin == Origin::kInferred && buffer.address != 0 && buffer.bytes > 0;
}

// The entries of a corrected buffer share their birth.
void sort_by_birth(std::span<Buffer> buffers) {
  std::ranges::sort(buffers, {}, [](const Buffer& buffer) { return std::pair(buffer.born, buffer.counted_from); });
}

}  // namespace

Slot BufferStore::traced_slot(AllocatorId allocator, int64_t key) const {
  if (allocator.index >= by_traced_key_.size()) return kNoSlot;
  const GrowingArray<Slot>& traced = by_traced_key_[allocator.index];
  return index_of_traced(key) < traced.size() ? traced[index_of_traced(key)] : kNoSlot;
}

void BufferStore::insert(int64_t key, const Buffer& buffer) {
  const Slot slot = slots_.add(buffer);
  GrowingArray<Slot>& traced = at_or_add(by_traced_key_, buffer.allocator);
  if (key >= 0) {
    by_id_.add(slots_, slot);
  } else {
    while (traced.size() <= index_of_traced(key)) traced.push_back(kNoSlot);
    traced[index_of_traced(key)] = slot;
  }
  ++live_count_;
  if (has_extent(buffer)) add_entry(inferred_, {buffer.allocator, buffer.address}) = {key, buffer.bytes};
}

void BufferStore::remove(int64_t key, Buffer& buffer) {
  const Slot slot = slots_.slot_of(buffer);
  if (key >= 0) {
    by_id_.remove(slots_, slot);
  } else {
    by_traced_key_[buffer.allocator.index][index_of_traced(key)] = kNoSlot;
  }
  --live_count_;
  if (has_extent(buffer)) forget_extent(buffer);
  buffer.freed = 0;  // So that no one takes the vacant slot for a live buffer.
  slots_.vacate(slot);
}

[[gnu::noinline]] void BufferStore::forget_extent(const Buffer& buffer) {
  inferred_.erase({buffer.allocator, buffer.address});
}

std::optional<AllocatorId> BufferStore::only_holder_of(int64_t key) {
  // A job has a few allocators. Searching thousands for each free would take quadratic time.
  constexpr size_t kMostSearched = 64;
  const size_t allocators = by_traced_key_.size();
  if (allocators > kMostSearched) return std::nullopt;
  std::optional<AllocatorId> holder;
  for (AllocatorId allocator; allocator.index < allocators; ++allocator.index) {
    if (find(allocator, key) == nullptr) continue;
    if (holder) return std::nullopt;
    holder = allocator;
  }
  return holder;
}

std::optional<int64_t> BufferStore::inferred_overlapping(AllocatorId allocator, uint64_t address, Bytes bytes) const {
  if (inferred_.empty() || address == 0 || bytes == 0) return std::nullopt;
  // Inferred buffers never overlap each other, so only the last one that starts before the range's end can.
  const uint64_t last = address + std::min(static_cast<uint64_t>(bytes - 1), UINT64_MAX - address);
  const auto after = inferred_.upper_bound({allocator, last});
  if (after == inferred_.begin()) return std::nullopt;
  const auto& [place, extent] = *std::prev(after);
  const auto& [its_allocator, start] = place;
  const bool overlaps = start >= address || address - start < static_cast<uint64_t>(extent.bytes);
  if (its_allocator != allocator || !overlaps) return std::nullopt;
  return extent.key;
}

std::vector<Buffer> BufferStore::live_on(AllocatorId allocator) const {
  std::vector<Buffer> live;
  std::ranges::copy_if(slots_.all(), std::back_inserter(live),
                       [&](const Buffer& buffer) { return buffer.freed == kNever && buffer.allocator == allocator; });
  sort_by_birth(live);
  return live;
}

std::vector<const Buffer*> BufferStore::by_address() const {
  std::vector<const Buffer*> live;
  for (const Buffer& buffer : slots_.all()) {
    if (buffer.freed == kNever && buffer.address != 0) live.push_back(&buffer);
  }
  std::ranges::sort(live, {}, [](const Buffer* buffer) { return std::pair(buffer->address, buffer->born); });
  return live;
}

std::vector<std::pair<int64_t, const Buffer*>> BufferStore::all_live() const {
  std::vector<int64_t> traced_keys(slots_.all().size());
  for (const GrowingArray<Slot>& traced : by_traced_key_) {
    for (size_t i = 0; i < traced.size(); ++i) {
      if (traced[i] != kNoSlot) traced_keys[traced[i]] = -1 - static_cast<int64_t>(i);
    }
  }
  std::vector<std::pair<int64_t, const Buffer*>> live;
  for (const Buffer& buffer : slots_.all()) {
    const int64_t traced_key = traced_keys[slots_.slot_of(buffer)];
    if (buffer.freed == kNever) live.emplace_back(traced_key < 0 ? traced_key : buffer.id, &buffer);
  }
  return live;
}

std::vector<const Buffer*> BufferStore::all_freed() const {
  std::vector<const Buffer*> freed;
  for (const Slot slot : freed_) freed.push_back(&slots_[slot]);
  return freed;
}

GrowingArray<Buffer> BufferStore::take_all() && {
  GrowingArray<Buffer> buffers = slots_.take_occupied();
  sort_by_birth(buffers);
  for (size_t i = 1; i < buffers.size(); ++i) {
    if (buffers[i - 1].born == buffers[i].born) buffers[i - 1].superseded = true;
  }
  return buffers;
}

}  // namespace mlog
