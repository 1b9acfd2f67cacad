#include "model/xla_block.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace mlog {

std::vector<BlockPart> parts_at_peak(std::span<const BlockPart> parts) {
  std::vector<std::pair<uint32_t, Bytes>> changes;
  for (const BlockPart& part : parts) {
    if (!part.is_in_block()) continue;
    changes.emplace_back(part.made_at, part.bytes);
    changes.emplace_back(part.freed_at, -part.bytes);
  }
  std::ranges::sort(changes);
  Bytes live = 0;
  Bytes highest = 0;
  uint32_t peak = 0;
  for (const auto& [position, bytes] : changes) {
    live += bytes;
    if (live <= highest) continue;
    highest = live;
    peak = position;
  }
  std::vector<BlockPart> found;
  std::ranges::copy_if(parts, std::back_inserter(found), [peak](const BlockPart& part) {
    return part.is_in_block() && part.made_at <= peak && peak < part.freed_at;
  });
  std::ranges::stable_sort(found, std::greater(), &BlockPart::bytes);
  return found;
}

Bytes total_bytes(std::span<const BlockPart> parts) {
  Bytes total = 0;
  for (const BlockPart& part : parts) total += part.bytes;
  return total;
}

}  // namespace mlog
