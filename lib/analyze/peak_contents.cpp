#include "analyze/peak_contents.h"

#include <algorithm>
#include <tuple>

namespace mlog {

std::optional<StepIndex> peak_step(const Account& account, const Steps& steps) {
  if (!account.has_buffers) return std::nullopt;
  // Steps may overlap, and the peak is that of the step whose buffer set it.
  if (steps.is_step(account.peak.owner)) return steps.index_at(account.peak.owner);
  return steps.index_at(account.peak.span);
}

std::vector<const Buffer*> buffers_at_peak(AllocatorId allocator, const Account& account,
                                           std::span<const Buffer> buffers) {
  std::vector<const Buffer*> live;
  for (const Buffer& buffer : buffers) {
    if (buffer.allocator == allocator && buffer.live_at(account.peak.time)) live.push_back(&buffer);
  }
  std::ranges::stable_sort(live, std::greater(), &Buffer::bytes);
  return live;
}

Peak analyze_peak(AllocatorId allocator, const Account& account, const Steps& steps, std::span<const Buffer> buffers) {
  Peak peak;
  peak.allocator = allocator;
  peak.bytes = account.known_peak();
  peak.step = peak_step(account, steps);
  peak.buffers = buffers_at_peak(allocator, account, buffers);
  for (const Buffer* buffer : peak.buffers) {
    if (buffer->counted_from == account.peak.time && !account.peak.carried_in) peak.set_by = buffer;
    if (steps.index_at(buffer->owner) != peak.step) peak.carried_in += buffer->bytes;
    if (buffer->origin == Origin::kInferred) peak.inferred += buffer->bytes;
  }
  return peak;
}

std::vector<KernelShare> shares_by_kernel(const std::vector<const Buffer*>& buffers, const Names& names) {
  std::vector<KernelShare> shares;
  IntegerMap<uint64_t, size_t> positions;  // By kernel and place.
  for (const Buffer* buffer : buffers) {
    const auto [position, added] =
        positions.try_emplace(pair_key(buffer->kernel.index, buffer->place.index), shares.size());
    if (added) shares.push_back({buffer->kernel, 0, 0, buffer});
    KernelShare& share = shares[position->second];
    share.bytes += buffer->bytes;
    ++share.buffers;
    if (buffer->bytes > share.largest->bytes) share.largest = buffer;
  }
  std::ranges::sort(shares, {}, [&](const KernelShare& share) {
    return std::tuple(-share.bytes, std::string_view(names[share.kernel]), share.largest->place);
  });
  return shares;
}

}  // namespace mlog
