#include "replay/names.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>

#include "base/text.h"

namespace mlog {
namespace {

KernelTraits traits_of(std::string_view name) {
  const std::string_view leaf = name.substr(name.rfind('/') + 1);
  return {
      .dataset_argument = name.size() > 5 && name.starts_with("args_") && is_digit(name[5]),
      .gradient = contains(name, "gradient_tape/") || contains(name, "gradients/"),
      .pass_through = leaf.starts_with("Identity") || leaf.starts_with('_') || leaf == "read",
  };
}

}  // namespace

size_t StringTable::Hash::operator()(std::string_view text) const { return XXH3_64bits(text.data(), text.size()); }

[[gnu::flatten]] uint32_t StringTable::intern(std::string_view text) {
  // A log repeats itself: one allocator for thousands of records, one kernel for an allocation and its output.
  if (text == last_ && last_id_ != UINT32_MAX) return last_id_;
  auto entry = ids_.find(text);
  if (entry == ids_.end()) entry = ids_.emplace(strings_.emplace_back(text), static_cast<uint32_t>(ids_.size())).first;
  last_ = entry->first;
  return last_id_ = entry->second;
}

KernelId Names::kernel(std::string_view name) {
  const uint32_t id = kernels_.intern(name);
  if (id == traits_.size()) traits_.push_back(traits_of(name));
  return KernelId{id};
}

// A shape is stored as the bytes of its dimensions. A scalar has none, so ids are shifted to leave 0 free.
ShapeId Names::shape(std::span<const int64_t> dimensions) {
  if (dimensions.empty()) return ShapeId{1};
  return ShapeId{shapes_.intern({reinterpret_cast<const char*>(dimensions.data()), dimensions.size_bytes()}) + 1};
}

std::optional<std::vector<int64_t>> Names::operator[](ShapeId id) const {
  if (id == ShapeId::kNone) return std::nullopt;
  const std::string& bytes = shapes_[index(id) - 1];
  std::vector<int64_t> dimensions(bytes.size() / sizeof(int64_t));
  if (!bytes.empty()) std::memcpy(dimensions.data(), bytes.data(), bytes.size());
  return dimensions;
}

}  // namespace mlog
