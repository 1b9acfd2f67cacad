#include "analyze/forecast/allocation_log.h"

#include <algorithm>
#include <iterator>

namespace mlog {

void AllocationLog::on_allocate(const Buffer& buffer, const Moment& /*moment*/) {
  if (buffers_.size() < kMostBuffers) buffers_.push_back(buffer);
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
  std::vector<Buffer> own;
  std::ranges::copy_if(buffers_, std::back_inserter(own),
                       [&](const Buffer& buffer) { return buffer.allocator == allocator && buffer.requested > 0; });
  return own;
}

void AllocationLog::update(const Buffer& buffer) {
  const auto kept = std::ranges::lower_bound(buffers_, buffer.born, {}, &Buffer::born);
  if (kept != buffers_.end() && kept->born == buffer.born) *kept = buffer;
}

}  // namespace mlog
