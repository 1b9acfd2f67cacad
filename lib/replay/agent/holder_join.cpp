#include "replay/agent/holder_join.h"

#include <algorithm>

namespace mlog {

void HolderJoin::add(const fact::Holder& holder, const BufferStore& live, Time now, std::vector<HolderScan>& scans) {
  if (scans.empty() || scans.back().number != holder.scan) {
    // Each scan sorts all live buffers. The agent makes some tens, even in a long run.
    constexpr size_t kMostScans = 256;
    if (scans.size() == kMostScans) return;
    scans.push_back({holder.scan, now});
    extents_.clear();
    for (const Buffer* buffer : live.by_address()) {
      extents_.push_back({buffer->address, buffer->bytes, {buffer->born, buffer->site, buffer->bytes}});
    }
  }
  Holding holding{.path = holder.path, .array_bytes = holder.array_bytes};
  if (!holder.addresses.empty()) {
    holding.tensors_for_each = static_cast<double>(holder.tensors) / static_cast<double>(holder.addresses.size());
  }
  for (const uint64_t address : holder.addresses) {
    // A slice points into the middle of its buffer.
    const auto after = std::ranges::upper_bound(extents_, address, {}, &Extent::address);
    if (after == extents_.begin()) continue;
    const Extent& extent = *std::prev(after);
    if (address - extent.address < static_cast<uint64_t>(extent.bytes)) holding.buffers.push_back(extent.buffer);
  }
  if (!holding.buffers.empty() || holding.array_bytes > 0) scans.back().holdings.push_back(std::move(holding));
}

}  // namespace mlog
