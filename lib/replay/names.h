#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/pattern.h"

namespace mlog {

// Id 0 is the empty name, or no shape.
enum class KernelId : uint32_t { kNone };
enum class AllocatorId : uint32_t { kNone };
enum class ShapeId : uint32_t { kNone };

template <typename Id>
constexpr uint32_t index(Id id) {
  return static_cast<uint32_t>(id);
}

// The element for `id`, after growing `items` to have one.
template <typename Item, typename Id>
[[gnu::always_inline]] inline Item& grown_to(std::vector<Item>& items, Id id) {
  if (index(id) >= items.size()) [[unlikely]]
    items.resize(index(id) + 1);
  return items[index(id)];
}

// Numbers each distinct string in order of first appearance.
class StringTable {
 public:
  StringTable() { intern({}); }
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  uint32_t intern(std::string_view text);
  const std::string& operator[](uint32_t id) const { return strings_[id]; }

 private:
  struct Hash {
    size_t operator()(std::string_view text) const;
  };

  std::deque<std::string> strings_;
  tsl::robin_map<std::string_view, uint32_t, Hash> ids_;
  std::string_view last_;
  uint32_t last_id_ = UINT32_MAX;
};

// What a kernel's name says about it.
struct KernelTraits {
  bool dataset_argument = false;  // args_0: the call is tf.data's.
  bool gradient = false;
  bool pass_through = false;  // Identity and its like, whose name tells the user nothing.
};

class Names {
 public:
  KernelId kernel(std::string_view name);
  AllocatorId allocator(std::string_view name) { return AllocatorId{allocators_.intern(name)}; }
  ShapeId shape(std::span<const int64_t> dimensions);

  const std::string& operator[](KernelId id) const { return kernels_[index(id)]; }
  const std::string& operator[](AllocatorId id) const { return allocators_[index(id)]; }
  std::optional<std::vector<int64_t>> operator[](ShapeId id) const;
  KernelTraits traits(KernelId id) const { return traits_[index(id)]; }

 private:
  StringTable kernels_;
  StringTable allocators_;
  StringTable shapes_;
  std::vector<KernelTraits> traits_ = std::vector<KernelTraits>(1);
};

// A user's pattern, tried once on each kernel. Without a pattern every kernel matches.
class KernelFilter {
 public:
  KernelFilter(std::optional<Pattern> pattern, const Names& names) : pattern_(std::move(pattern)), names_(&names) {}

  bool active() const { return pattern_.has_value(); }
  bool matches(KernelId kernel) const {
    if (!pattern_) return true;
    std::optional<bool>& known = grown_to(known_, kernel);
    if (!known) known = pattern_->found_in((*names_)[kernel]);
    return *known;
  }

 private:
  std::optional<Pattern> pattern_;
  const Names* names_;
  mutable std::vector<std::optional<bool>> known_;
};

// Buffers that only the allocator's trace shows are named by their size, after this.
constexpr std::string_view kUnnamedPrefix = "(unnamed ";

}  // namespace mlog
