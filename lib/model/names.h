// All that a log names, each stored once, so that the rest can hold numbers. XLA's blocks are kept here too.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "base/sizes.h"
#include "model/ids.h"
#include "model/record.h"

namespace mlog {

struct BlockPart {
  KernelId kernel{};  // The op, or else XLA's opcode.
  bool has_op = false;
  PlaceId place{};
  OpPhase phase = OpPhase::kUnknown;
  Dtype dtype{};
  ShapeId shape{};
  Bytes bytes = 0;
  uint32_t made_at = 0;
  uint32_t freed_at = 0;
  Bytes borrowed_bytes = 0;  // Up to this size it lies in a variable's buffer, and not in the block.

  bool is_in_block() const { return bytes > borrowed_bytes; }
};

struct XlaBlock {
  Bytes bytes = 0;
  bool shares_size = false;  // With an argument or a result, so its size alone does not tell it.
  std::vector<BlockPart> parts{};
  std::vector<BlockPart> at_peak{};  // Largest first. They add up to no more than `bytes`.
  bool is_from_cache = false;        // And so it has no parts.
  std::string function{};            // Whose graph gave the parts their lines.
};

// Those in the block that are live when they add up to the most, largest first.
std::vector<BlockPart> parts_at_peak(std::span<const BlockPart> parts);
Bytes total_bytes(std::span<const BlockPart> parts);

// Where in the user's code a buffer was made. Either part may be empty.
struct Place {
  std::string source;  // "train.py:41".
  std::string layer;

  auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

// A log's kernels, allocators, places, shapes and blocks, each stored once.
class Names {
 public:
  KernelId kernel(std::string_view name) { return {kernels_.intern(name)}; }
  // "(unnamed 256 KiB)": what is shown, and matched by --kernel, for a buffer that no record names.
  // It is only a label. A buffer's origin and a site's kind say what they are.
  KernelId label_by_size(Bytes requested);
  // Throws LimitError if there are too many: each op and each step has work for every one.
  AllocatorId allocator(std::string_view name);
  InputsId inputs(std::string_view list);
  PlaceId place(const Place& place);
  CallersId callers(std::vector<std::string> lines);
  BlockId add_block(XlaBlock block);
  ShapeId shape(std::span<const int64_t> dimensions) { return {kScalar.index + shapes_.intern(bytes_of(dimensions))}; }

  // The same for a record that has its fingerprints.
  KernelId kernel_of(const Record& record) { return {kernels_.intern(record.name, record.fingerprints.name)}; }
  ShapeId shape_of(const Record& record) {
    return {kScalar.index + shapes_.intern(bytes_of(record.shape), record.fingerprints.shape)};
  }

  const std::string& operator[](KernelId id) const { return kernels_[id.index]; }
  const std::string& operator[](AllocatorId id) const { return allocators_[id.index]; }
  std::span<const KernelId> operator[](InputsId id) const { return inputs_[id.index]; }
  const Place& operator[](PlaceId id) const { return places_[id.index]; }
  const std::vector<std::string>& operator[](CallersId id) const { return callers_[id.index]; }
  const XlaBlock& operator[](BlockId id) const { return blocks_[id.index]; }
  std::optional<std::vector<int64_t>> operator[](ShapeId id) const;
  const std::deque<Place>& places() const { return places_; }

 private:
  // A scalar has no dimensions, yet is not the same as no shape.
  static constexpr ShapeId kScalar{1};

  StringTable kernels_;
  StringTable allocators_;
  StringTable shapes_;
  StringTable input_lists_;
  std::deque<std::vector<KernelId>> inputs_{std::vector<KernelId>{}};
  std::deque<Place> places_{Place{}};
  std::map<Place, PlaceId> place_ids_{{Place{}, PlaceId{}}};
  std::deque<std::vector<std::string>> callers_{std::vector<std::string>{}};
  std::map<std::vector<std::string>, CallersId> callers_ids_;
  std::deque<XlaBlock> blocks_{XlaBlock{}};
};

}  // namespace mlog
