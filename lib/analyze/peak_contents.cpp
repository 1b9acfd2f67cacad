#include "analyze/peak_contents.h"

#include <algorithm>

namespace mlog {

Peak peak_of(const Run& run, AllocatorId allocator) {
  const Account& account = run.account(allocator);
  Peak peak;
  peak.allocator = allocator;
  if (!account.has_buffers) return peak;
  peak.bytes = account.peak;
  peak.step = peak_step(run, allocator);
  for (const Buffer& buffer : run.buffers) {
    if (buffer.allocator != allocator || !buffer.live_at(account.peak_time)) continue;
    peak.buffers.push_back(&buffer);
    if (buffer.born == account.peak_time && !account.peak_carried_in) peak.set_by = &buffer;
    if (run.steps.index_at(buffer.owner) != peak.step) peak.carried_in += buffer.bytes;
    if (buffer.origin == Origin::kInferred) peak.inferred += buffer.bytes;
  }
  std::ranges::stable_sort(peak.buffers, std::greater(), &Buffer::bytes);
  return peak;
}

std::vector<KernelShare> shares_by_kernel(const std::vector<const Buffer*>& buffers, const Names& names) {
  std::vector<KernelShare> shares;
  IntegerMap<KernelId, size_t> positions;
  for (const Buffer* buffer : buffers) {
    const auto [position, added] = positions.try_emplace(buffer->kernel, shares.size());
    if (added) shares.push_back({buffer->kernel, 0, 0, buffer});
    KernelShare& share = shares[position->second];
    share.bytes += buffer->bytes;
    ++share.buffers;
    if (buffer->bytes > share.largest->bytes) share.largest = buffer;
  }
  std::ranges::sort(shares, {}, [&](const KernelShare& share) {
    return std::pair(-share.bytes, std::string_view(names[share.kernel]));
  });
  return shares;
}

}  // namespace mlog
