#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "forecast/forecast.h"

namespace mlog {
namespace {

// No buffer is a pebibyte, and a thousand of those still add up without overflow.
constexpr double kLargestScaledSize = 0x1p50;

bool is_about(double size, Bytes exact) { return std::abs(size - static_cast<double>(exact)) < 0.5; }

Scaling fixed_size(Bytes large) { return {.fixed = static_cast<double>(large)}; }

// Threads reorder a few neighbouring allocations, and one run may make a few that the other lacks.
constexpr size_t kFarthestLookAhead = 16;

// What one kernel made in one step, as positions in its run.
using Sequence = std::vector<size_t>;
using Sequences = std::map<std::pair<std::string_view, size_t>, Sequence>;

Sequences sequences_of(std::span<const Sized> run) {
  Sequences sequences;
  for (size_t i = 0; i < run.size(); ++i) sequences[{run[i].kernel, run[i].step}].push_back(i);
  return sequences;
}

// The runs may have different numbers of steps, and validate in different ones. So a step is compared with one in which
// the kernel made as many buffers; of those with the fullest, since an epoch's last batch is short.
class ModelSteps {
 public:
  explicit ModelSteps(std::span<const Sized> run) {
    for (auto& [key, sequence] : sequences_of(run)) {
      Bytes bytes = 0;
      for (const size_t i : sequence) bytes += run[i].bytes;
      Fullest& known = by_kernel_[{key.first, key.second == 0}][sequence.size()];
      if (bytes > known.bytes) known = {bytes, std::move(sequence)};
    }
  }

  // Null if the kernel made nothing.
  const Sequence* closest_to(std::string_view kernel, size_t step, size_t length) const {
    auto found = by_kernel_.find({kernel, step == 0});
    if (found == by_kernel_.end()) found = by_kernel_.find({kernel, step != 0});
    if (found == by_kernel_.end()) return nullptr;
    const auto& by_length = found->second;
    auto closest = by_length.lower_bound(length);
    const bool shorter_is_closer =
        closest == by_length.end() ||
        (closest != by_length.begin() && length - std::prev(closest)->first < closest->first - length);
    if (shorter_is_closer) --closest;
    return &closest->second.sequence;
  }

 private:
  struct Fullest {
    Bytes bytes = -1;
    Sequence sequence;
  };

  // By kernel, and whether it is the set-up; then by length.
  std::map<std::pair<std::string_view, bool>, std::map<size_t, Fullest>> by_kernel_;
};

class SizeMatcher {
 public:
  SizeMatcher(std::span<const Sized> small, std::span<const Sized> large, const BatchPair& batches)
      : small_(small), large_(large), batches_(batches), matches_(large.size()) {
    for (const Sized& each : small_) small_sizes_.insert(each.bytes);
  }

  std::vector<SizeMatch> match() {
    const ModelSteps models(small_);
    for (const auto& [key, own] : sequences_of(large_)) {
      if (const Sequence* model = models.closest_to(key.first, key.second, own.size())) align(own, *model);
    }
    scale_the_rest();
    return std::move(matches_);
  }

 private:
  SizeRelation relation(size_t own, size_t other) const {
    return relation_of(small_[other].bytes, large_[own].bytes, batches_);
  }

  void pair_up(size_t own, size_t other) {
    matches_[own] = {other, relation(own, other), scaling_between(small_[other].bytes, large_[own].bytes, batches_)};
  }

  void align(Sequence own, Sequence model) {
    if (own.size() == model.size()) take_exact_pairs(own, model, 0);
    take_exact_pairs(own, model, kFarthestLookAhead);
    if (own.size() != model.size()) {
      pair_by_rank(own, model);
      return;
    }
    for (size_t i = 0; i < own.size(); ++i) pair_up(own[i], model[i]);
  }

  // The order says nothing any more. What matters is XLA's blocks, which are partly fixed, and among the largest.
  void pair_by_rank(Sequence& own, Sequence& model) {
    std::erase_if(own, [&](size_t i) { return has_same(large_[i].bytes) || has_proportional(large_[i].bytes); });
    std::ranges::stable_sort(own, std::greater(), [&](size_t i) { return large_[i].bytes; });
    std::ranges::stable_sort(model, std::greater(), [&](size_t i) { return small_[i].bytes; });
    auto next = model.begin();
    for (const size_t i : own) {
      next = std::find_if(next, model.end(), [&](size_t other) { return small_[other].bytes <= large_[i].bytes; });
      if (next != model.end() && relation(i, *next) != SizeRelation::kUnrelated) pair_up(i, *next++);
    }
  }

  // Whether the smaller run has such a buffer anywhere.
  bool has_same(Bytes large) const { return small_sizes_.contains(large); }
  bool has_proportional(Bytes large) const {
    return small_sizes_.contains(std::llround(static_cast<double>(large) / batches_.ratio()));
  }

  // Leaves in both what it has not paired. Without a look ahead, only equal positions are compared.
  void take_exact_pairs(Sequence& own, Sequence& model, size_t look_ahead) {
    constexpr size_t kTaken = SIZE_MAX;
    size_t next = 0;  // The position after the latest partner.
    for (size_t i = 0; i < own.size(); ++i) {
      if (look_ahead == 0) next = i;
      for (const size_t j : positions_near(next, look_ahead, model.size())) {
        if (model[j] == kTaken || !is_exact(relation(own[i], model[j]))) continue;
        pair_up(std::exchange(own[i], kTaken), std::exchange(model[j], kTaken));
        next = j + 1;
        break;
      }
    }
    std::erase(own, kTaken);
    std::erase(model, kTaken);
  }

  // Nearest first.
  static std::vector<size_t> positions_near(size_t centre, size_t reach, size_t end) {
    std::vector<size_t> positions;
    for (size_t distance = 0; distance <= reach; ++distance) {
      if (centre + distance < end) positions.push_back(centre + distance);
      if (distance > 0 && distance <= centre) positions.push_back(centre - distance);
    }
    return positions;
  }

  // Whether a kernel allocates or reuses its input can depend on the threads, so some buffers have no partner.
  void scale_the_rest() {
    std::map<std::pair<Bytes, ShapeId>, int64_t> lead_of_fixed;
    for (size_t i = 0; i < large_.size(); ++i) {
      if (matches_[i].relation == SizeRelation::kSame) ++lead_of_fixed[{large_[i].bytes, large_[i].shape}];
      if (matches_[i].relation == SizeRelation::kProportional) --lead_of_fixed[{large_[i].bytes, large_[i].shape}];
    }
    for (size_t i = 0; i < large_.size(); ++i) {
      if (matches_[i].partner) continue;
      const Bytes bytes = large_[i].bytes;
      const auto alike = lead_of_fixed.find({bytes, large_[i].shape});
      bool is_fixed = has_same(bytes) && !has_proportional(bytes);
      if (alike != lead_of_fixed.end()) is_fixed = alike->second > 0;
      matches_[i].scaling = is_fixed ? fixed_size(bytes) : proportional_size(bytes, batches_);
      if (has_same(bytes) || has_proportional(bytes)) matches_[i].relation = SizeRelation::kBetween;
    }
  }

  std::span<const Sized> small_;
  std::span<const Sized> large_;
  BatchPair batches_;
  std::set<Bytes> small_sizes_;
  std::vector<SizeMatch> matches_;
};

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

std::vector<SizeMatch> match_sizes(std::span<const Sized> small, std::span<const Sized> large,
                                   const BatchPair& batches) {
  return SizeMatcher(small, large, batches).match();
}

}  // namespace mlog
