#include "leaks/holders.h"

#include <algorithm>
#include <functional>

namespace mlog {

Holders::Holders(std::span<const HolderScan> scans) {
  for (const HolderScan& scan : scans) {
    for (const Holding& holding : scan.holdings) {
      if (holding.models > (most_models_ ? most_models_.holding->models : 1)) most_models_ = {&scan, &holding};
      for (const HeldBuffer& buffer : holding.buffers) {
        by_birth_.emplace(buffer.born, Sighting{&scan, &holding});
        Sighting& known = by_site_[{buffer.site, buffer.bytes}];
        if (known.scan != &scan) known = {&scan, &holding};  // A scan lists the fuller variables first.
      }
    }
  }
}

// The newest buffer of a pile is also in the loop's own variable, which must not pass for the holder.
Sighting Holders::of_pile(const Buffers& pile) const {
  if (by_birth_.empty()) return {};
  std::map<Sighting, double, std::greater<>> held;  // The latest first.
  for (const Buffer* buffer : pile) {
    const auto [first, last] = by_birth_.equal_range(buffer->born);
    for (auto seen = first; seen != last; ++seen) held[seen->second] += seen->second.holding->tensors_for_each;
  }
  for (const auto& [sighting, buffers] : held) {
    if (buffers <= 1 && pile.size() > 1) continue;
    const Time time = sighting.scan->time;
    const auto present = std::ranges::count_if(pile, [time](const Buffer* buffer) { return buffer->live_at(time); });
    if (2 * buffers > static_cast<double>(present)) return sighting;
  }
  return {};
}

Sighting Holders::of_successor(const Buffer& buffer) const {
  const auto after = by_site_.upper_bound({buffer.site, kMaxBytes});
  if (after == by_site_.begin() || std::prev(after)->first.first != buffer.site) return {};
  return std::prev(after)->second;
}

Sighting Holders::of_buffer(const Buffer& buffer) const {
  const auto [first, last] = by_birth_.equal_range(buffer.born);
  if (first != last) return std::prev(last)->second;
  const auto alike = by_site_.find({buffer.site, buffer.bytes});
  return alike == by_site_.end() ? Sighting{} : alike->second;
}

}  // namespace mlog
