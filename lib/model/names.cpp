#include "model/names.h"

#include <cstring>

namespace mlog {

KernelId Names::label_by_size(Bytes requested) { return kernel("(unnamed " + format_size(requested) + ")"); }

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
