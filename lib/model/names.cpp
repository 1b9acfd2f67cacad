#include "model/names.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/text.h"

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

KernelId Names::label_by_size(Bytes requested) { return kernel("(unnamed " + format_size(requested) + ")"); }

AllocatorId Names::allocator(std::string_view name) {
  // JAX can make a CPU stand for any number of devices, and people try some hundreds.
  constexpr uint32_t kMostAllocators = 4096;
  const AllocatorId id{allocators_.intern(name)};
  if (id.index > kMostAllocators) {
    throw LimitError("it has more than {}. Record the job with fewer devices, or pick some with --lines.",
                     count_of(kMostAllocators, "allocator"));
  }
  return id;
}

InputsId Names::inputs(std::string_view list) {
  const InputsId id{input_lists_.intern(list)};
  if (id.index < inputs_.size()) return id;
  std::vector<KernelId>& kernels = inputs_.emplace_back();
  while (!list.empty()) {
    const std::string_view output = trim(take_until(list, ','));
    if (!output.empty()) kernels.push_back(kernel(output.substr(0, output.find(':'))));
  }
  return id;
}

CallersId Names::callers(std::vector<std::string> lines) {
  if (const auto known = callers_ids_.find(lines); known != callers_ids_.end()) return known->second;
  if (lines.empty() || callers_.size() > UINT16_MAX) return {};
  const CallersId id{static_cast<uint16_t>(callers_.size())};
  callers_ids_.emplace(lines, id);
  callers_.push_back(std::move(lines));
  return id;
}

PlaceId Names::place(const Place& place) {
  const auto [entry, added] = place_ids_.try_emplace(place, PlaceId{static_cast<uint32_t>(places_.size())});
  if (added) places_.push_back(place);
  return entry->second;
}

BlockId Names::add_block(XlaBlock block) {
  blocks_.push_back(std::move(block));
  return {static_cast<uint32_t>(blocks_.size() - 1)};
}

std::optional<std::vector<int64_t>> Names::operator[](ShapeId id) const {
  if (id.empty()) return std::nullopt;
  const std::string& bytes = shapes_[id.index - kScalar.index];
  std::vector<int64_t> dimensions(bytes.size() / sizeof(int64_t));
  if (!bytes.empty()) std::memcpy(dimensions.data(), bytes.data(), bytes.size());
  return dimensions;
}

}  // namespace mlog
