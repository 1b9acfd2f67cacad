#include "model/names.h"

#include <cstring>

#include "base/text.h"

namespace mlog {

KernelId Names::label_by_size(Bytes requested) { return kernel("(unnamed " + format_size(requested) + ")"); }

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
