#include "analyze/forecast/scaling.h"

#include <algorithm>
#include <cmath>

namespace mlog {
namespace {

// No buffer is a pebibyte, and a thousand of those still add up without overflow.
constexpr double kLargestScaledSize = 0x1p50;

bool is_about(double size, Bytes exact) { return std::abs(size - static_cast<double>(exact)) < 0.5; }

}  // namespace

SizeRelation relation_of(Bytes small, Bytes large, const BatchPair& batches) {
  if (small == large) return SizeRelation::kSame;
  const double proportional = static_cast<double>(small) * batches.ratio();
  if (is_about(proportional, large)) return SizeRelation::kProportional;
  if (is_about(proportional * batches.ratio(), large)) return SizeRelation::kSquare;
  const auto size = static_cast<double>(large);
  if (size * kSlackForLengths >= static_cast<double>(small) && size <= proportional * kSlackForLengths)
    return SizeRelation::kBetween;
  return SizeRelation::kUnrelated;
}

Bytes Scaling::at(double batch) const {
  return std::llround(std::clamp(fixed + (per_example + per_pair * batch) * batch, 1.0, kLargestScaledSize));
}

Scaling fixed_size(Bytes large) { return {.fixed = static_cast<double>(large)}; }

Scaling proportional_size(Bytes large, const BatchPair& batches) {
  return {.per_example = static_cast<double>(large) / static_cast<double>(batches.large)};
}

Scaling scaling_between(Bytes small, Bytes large, const BatchPair& batches) {
  if (large <= small) return fixed_size(large);
  const auto batch = static_cast<double>(batches.large);
  if (relation_of(small, large, batches) == SizeRelation::kSquare)
    return {.per_pair = static_cast<double>(large) / batch / batch};
  const double slope = static_cast<double>(large - small) / static_cast<double>(batches.large - batches.small);
  const double fixed = static_cast<double>(large) - slope * batch;
  if (fixed <= 0) return proportional_size(large, batches);
  return {fixed, slope};
}

}  // namespace mlog
