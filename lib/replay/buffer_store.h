#pragma once

#include <map>
#include <memory_resource>
#include <optional>
#include <vector>

#include "base/hash_map.h"
#include "model/buffer.h"

namespace mlog {

// The live buffers, by allocator and id. Slots are reused, so a steady run allocates nothing here.
class BufferStore {
 public:
  Buffer* find(AllocatorId allocator, int64_t key) {
    const auto& slots = at_or_add(slots_by_key_, allocator);
    const auto entry = slots.find(key);
    if (entry == slots.end()) return nullptr;
    return &slots_[entry->second];
  }

  // The key must not be live.
  void insert(int64_t key, const Buffer& buffer);
  // Nothing if the key is not live.
  std::optional<Buffer> extract(AllocatorId allocator, int64_t key);

  // The allocator on which the key is live, if there is just one.
  std::optional<AllocatorId> only_holder_of(int64_t key) const;
  // The key of an inferred buffer that lies in this range of addresses.
  std::optional<int64_t> inferred_overlapping(AllocatorId allocator, uint64_t address, Bytes bytes) const;

  size_t size() const { return slots_.size() - vacant_.size(); }
  std::vector<Buffer> live_on(AllocatorId allocator) const;
  // Those with an address, lowest first. They stay valid until the next change.
  std::vector<const Buffer*> by_address() const;
  std::vector<Buffer> take_all();

 private:
  using Place = std::pair<AllocatorId, uint64_t>;
  struct Extent {
    int64_t key;
    Bytes bytes;
  };

  static bool has_extent(const Buffer& buffer) {
    return buffer.origin == Origin::kInferred && buffer.address != 0 && buffer.bytes > 0;
  }

  std::vector<Buffer> slots_;  // A vacant one has born == 0.
  std::vector<uint32_t> vacant_;
  std::vector<IntegerMap<int64_t, uint32_t>> slots_by_key_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::map<Place, Extent> inferred_{&nodes_};
};

}  // namespace mlog
