// XLA's block of temporaries, in the names of a run.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "model/dtype.h"
#include "model/ids.h"
#include "model/phase.h"

namespace mlog {

struct BlockPart {
  KernelId kernel{};  // The op, or else XLA's opcode.
  bool has_op = false;
  PlaceId place{};
  Phase phase = Phase::kUnknown;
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
};

// Those in the block that are live when they add up to the most, largest first.
std::vector<BlockPart> parts_at_peak(std::span<const BlockPart> parts);
Bytes total_bytes(std::span<const BlockPart> parts);

}  // namespace mlog
