#include "replay/events/host_tracker.h"

#include <algorithm>
#include <utility>

#include "tf/allocators.h"

namespace mlog {
namespace {

// An inner loop gives a sample for every few ops, and a verdict needs nothing like that many.
constexpr Time kEventsBetweenSamples = 64;
// Keeps memory bounded. A job that has had so many is making new ones all the time.
constexpr size_t kMostSizes = 100'000;

Bytes capped_sum(Bytes a, Bytes b) { return std::min(a + b, kMaxBytes); }

}  // namespace

void HostTracker::on_event(const Event& event) {
  const bool is_allocation = event.is_allocation_record() || event.kind == RecordKind::kTraceAllocation;
  if (!is_allocation && event.kind != RecordKind::kTraceRegion) return;
  Pool& pool = pool_of(event.allocator);
  if (event.kind != RecordKind::kTraceRegion) {
    note_size(event.requested);
    if (pool.residency == Residency::kOnceUsed) note_use(pool, event.address, event.requested);
  } else if (pool.residency == Residency::kOnceUsed) {
    pool.regions[event.address] = {event.bytes};
  } else if (pool.residency == Residency::kFromTheStart) {
    pool.resident = capped_sum(pool.resident, event.bytes);
  }
}

void HostTracker::on_sample(HostSample sample, Books& books, std::vector<HostSample>& samples) {
  const Position& now = books.position();
  const bool is_too_soon =
      !samples.empty() && now.span == last_sampled_span_ && now.time - samples.back().time < kEventsBetweenSamples;
  if (is_too_soon && !sample.malloc_free) return;
  last_sampled_span_ = now.span;

  sample.in_pools = in_pools(books);
  sample.time = now.time;
  sample.new_sizes = std::exchange(has_new_size_, false) ? 1 : 0;
  samples.push_back(sample);
}

Bytes HostTracker::in_pools(Books& books) {
  Bytes sum = 0;
  for (AllocatorId id; id.index < pools_.size(); ++id.index) {
    Pool& pool = pools_[id.index];
    if (pool.residency == Residency::kNotAsked || pool.residency == Residency::kElsewhere) continue;
    // Without the trace, the most that was seen live has to stand for a pool.
    pool.resident = std::max(pool.resident, books.live(id));
    if (pool.residency == Residency::kWhileLive) pool.resident = books.live(id);
    sum = capped_sum(sum, pool.resident);
  }
  return sum;
}

HostTracker::Pool& HostTracker::pool_of(AllocatorId allocator) {
  Pool& pool = at_or_add(pools_, allocator);
  if (pool.residency == Residency::kNotAsked) pool.residency = residency_of(allocator);
  return pool;
}

HostTracker::Residency HostTracker::residency_of(AllocatorId allocator) const {
  const AllocatorTraits traits = allocator_traits(names_[allocator]);
  if (traits.pinned_host_memory) return Residency::kFromTheStart;
  if (traits.traces_only_large || (traits.on_cpu && traits.is_bfc)) return Residency::kOnceUsed;
  if (traits.on_cpu) return Residency::kWhileLive;
  return Residency::kElsewhere;
}

void HostTracker::note_size(Bytes bytes) {
  if (sizes_.contains(bytes)) return;
  has_new_size_ = true;
  if (sizes_.size() == kMostSizes) return;
  sizes_.insert(bytes);
  sizes_in_order_.push_back(bytes);
}

void HostTracker::note_use(Pool& pool, uint64_t address, Bytes bytes) {
  const auto after = pool.regions.upper_bound(address);
  if (after == pool.regions.begin()) return;
  auto& [start, region] = *std::prev(after);
  if (address - start >= static_cast<uint64_t>(region.size)) return;
  const Bytes used = std::min(static_cast<Bytes>(address - start) + bytes, region.size);
  if (used <= region.used) return;
  pool.resident = capped_sum(pool.resident, used - region.used);
  region.used = used;
}

}  // namespace mlog
