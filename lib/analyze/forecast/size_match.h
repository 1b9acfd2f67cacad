// Finds, for each buffer of a run, the same buffer in a run at a smaller batch size.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analyze/forecast/scaling.h"
#include "model/ids.h"

namespace mlog {

// A buffer, or a part of XLA's block.
struct Sized {
  std::string_view kernel;  // Empty for all that have no name.
  size_t step = 0;          // 0 for the set-up.
  Bytes bytes = 0;
  ShapeId shape{};
};

struct SizeMatch {
  std::optional<size_t> partner{};  // In the smaller run.
  SizeRelation relation = SizeRelation::kUnrelated;
  Scaling scaling{};
};

// One for each of `large`. Both lists are in order of birth. Buffers are matched by kernel and order.
// One without a partner scales as others of its shape do, or else is taken to be proportional, which errs high.
std::vector<SizeMatch> match_sizes(std::span<const Sized> small, std::span<const Sized> large,
                                   const BatchPair& batches);

}  // namespace mlog
