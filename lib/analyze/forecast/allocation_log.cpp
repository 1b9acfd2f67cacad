#include "analyze/forecast/allocation_log.h"

#include <algorithm>

namespace mlog {

void AllocationLog::on_allocate(const Buffer& buffer, const Moment& /*moment*/) {
  std::vector<Buffer>& buffers = at_or_add(by_allocator_, buffer.allocator);
  if (buffers.size() < kMostBuffers) buffers.push_back(buffer);
}

void AllocationLog::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) {
  update(freed);
  update(survivor);
}

void AllocationLog::on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) {
  Buffer renamed = buffer;
  renamed.later_name = name;
  update(renamed);
}

std::vector<Buffer> AllocationLog::buffers_on(AllocatorId allocator) const {
  if (allocator.index >= by_allocator_.size()) return {};
  std::vector<Buffer> buffers = by_allocator_[allocator.index];
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.requested == 0; });
  return buffers;
}

bool AllocationLog::ends_within(size_t step_count, AllocatorId allocator, const Steps& steps) const {
  if (allocator.index >= by_allocator_.size() || by_allocator_[allocator.index].size() < kMostBuffers) return false;
  return steps.index_at(by_allocator_[allocator.index].back().owner).value_or(0) < step_count;
}

void AllocationLog::update(const Buffer& buffer) {
  std::vector<Buffer>& buffers = at_or_add(by_allocator_, buffer.allocator);
  const auto kept = std::ranges::lower_bound(buffers, buffer.born, {}, &Buffer::born);
  if (kept != buffers.end() && kept->born == buffer.born) *kept = buffer;
}

}  // namespace mlog
