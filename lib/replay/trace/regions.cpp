#include "replay/trace/regions.h"

namespace mlog {

void Regions::add(uint64_t start, Bytes bytes) {
  const auto added = ends_.insert_or_assign(start, start + static_cast<uint64_t>(bytes)).first;
  if (!joins_) return;
  join_with_next(added);
  if (added != ends_.begin()) join_with_next(std::prev(added));
}

void Regions::note_buffer(uint64_t address, Bytes bytes) {
  if (joins_) return;
  const std::optional<uint64_t> end = end_at(address);
  if (!end || *end - address >= static_cast<uint64_t>(bytes) || !ends_.contains(*end)) return;
  joins_ = true;
  for (auto region = ends_.begin(); region != ends_.end(); ++region) join_with_next(region);
}

std::optional<uint64_t> Regions::end_at(uint64_t address) const {
  const auto next = ends_.upper_bound(address);
  if (next == ends_.begin() || std::prev(next)->second <= address) return std::nullopt;
  return std::prev(next)->second;
}

void Regions::join_with_next(Ends::iterator region) {
  for (auto next = std::next(region); next != ends_.end() && next->first == region->second; next = ends_.erase(next)) {
    region->second = next->second;
  }
}

}  // namespace mlog
