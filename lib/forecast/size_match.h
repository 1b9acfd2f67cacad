// How a buffer's size follows the batch size, from its sizes in two runs.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "model/ids.h"

namespace mlog {

struct BatchPair {
  int64_t small = 0;
  int64_t large = 0;

  double ratio() const { return static_cast<double>(large) / static_cast<double>(small); }
};

enum class SizeRelation : uint8_t {
  kSame,
  kProportional,
  kSquare,   // Each example meets each other one, as in a contrastive loss.
  kBetween,  // Partly fixed; or the examples' lengths vary.
  kUnrelated,
};

// How far beyond "the same" and "proportional" two sizes may be, and still be taken for one buffer's: each run pads its
// batches to their own longest example.
constexpr double kSlackForLengths = 1.5;

SizeRelation relation_of(Bytes small, Bytes large, const BatchPair& batches);
constexpr bool is_exact(SizeRelation relation) {
  return relation == SizeRelation::kSame || relation == SizeRelation::kProportional ||
         relation == SizeRelation::kSquare;
}

struct Scaling {
  double fixed = 0;
  double per_example = 0;
  double per_pair = 0;

  Bytes at(double batch) const;
};

Scaling fixed_size(Bytes large);
Scaling proportional_size(Bytes large, const BatchPair& batches);
// It gives `large` at the larger batch.
Scaling scaling_between(Bytes small, Bytes large, const BatchPair& batches);

// Finds, for each buffer of a run, the same buffer in a run at a smaller batch size.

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
