#include "analyze/forecast/batch_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analyze/block_parts.h"

namespace mlog {
namespace {

// Threads order each step differently, so several are replayed. The pool has settled by then.
constexpr size_t kStepsReplayed = 16;
// The replay goes on to any later moment that is higher than those by this much, as validation may be.
constexpr double kRiseWorthReplaying = 1.02;

// A request that fails waits for other threads to free something. That saves a small one, which an unlucky order of
// kernels has left without room. If it happens in many steps, the order is not to blame.
constexpr Bytes kInUseForEachByteThatWaits = 16;
constexpr size_t kStepsForEachWithAWait = 3;

std::optional<StepIndex> step_of_race(const Buffer& buffer, const Steps& steps) {
  const std::optional<StepIndex> step = steps.index_at(buffer.owner);
  const bool is_of_graph =
      buffer.origin == Origin::kTensor && buffer.special_step_id == 0 && buffer.reach != Reach::kUnknown;
  if (!is_of_graph || step == 0) return std::nullopt;
  return step;
}

// A tensor is fixed or follows the batch. What does a bit of both, and has no name, holds several.
bool may_be_opaque_block(const Buffer& buffer, const Scaling& scaling, const Names& names) {
  const bool is_unnamed = buffer.origin == Origin::kUnnamed || buffer.origin == Origin::kCalled;
  return is_unnamed && scaling.fixed > 0 && scaling.per_example > 0 && block_of(buffer, names) == nullptr;
}

std::vector<Sized> sizes_of_parts(const XlaBlock& block, const Names& names) {
  std::vector<Sized> sizes;
  sizes.reserve(block.parts.size());
  for (const BlockPart& part : block.parts) sizes.push_back({names[part.kernel], 0, part.bytes, part.shape});
  return sizes;
}

}  // namespace

BatchModel::BatchModel(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches)
    : recorded_batch_(large.batch) {
  order_changes(large);
  for (const Change& change : changes_) {
    if (change.is_free) continue;
    scalings_.push_back(matches[change.buffer].scaling);
    racing_in_.push_back(step_of_race(large.buffers[change.buffer], large.steps));
    step_count_ = std::max(step_count_, racing_in_.back().value_or(0));
    if (may_be_opaque_block(large.buffers[change.buffer], scalings_.back(), large.names))
      fixed_in_opaque_block_ = std::max(fixed_in_opaque_block_, scalings_.back().fixed);
  }
  scale_blocks(small, large, matches.first(scalings_.size()));
}

void BatchModel::order_changes(const MeasuredRun& run) {
  std::vector<std::pair<Time, Change>> timed;
  for (uint32_t i = 0; i < run.buffers.size(); ++i) {
    timed.push_back({run.buffers[i].born, {i, false}});
    if (run.buffers[i].freed != kNever) timed.push_back({run.buffers[i].freed, {i, true}});
  }
  std::ranges::stable_sort(timed, {}, &std::pair<Time, Change>::first);
  Time end = kNever;
  if (run.steps.list.size() > kStepsReplayed) end = run.steps.window_of(kStepsReplayed).first;
  Bytes live = 0;
  Bytes highest = 0;
  for (const auto& [time, change] : timed) {
    const Bytes bytes = run.buffers[change.buffer].requested;
    live += change.is_free ? -bytes : bytes;
    if (static_cast<double>(live) > kRiseWorthReplaying * static_cast<double>(highest)) end = std::max(end, time);
    if (time <= end) highest = std::max(highest, live);
  }
  for (const auto& [time, change] : timed) {
    if (time <= end) changes_.push_back(change);
  }
}

void BatchModel::scale_blocks(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches) {
  std::map<const XlaBlock*, size_t> positions;
  for (uint32_t i = 0; i < matches.size(); ++i) {
    const XlaBlock* own = block_of(large.buffers[i], large.names);
    if (own == nullptr || own->at_peak.empty()) continue;
    if (!positions.contains(own)) {
      const XlaBlock* other = matches[i].partner ? block_of(small.buffers[*matches[i].partner], small.names) : nullptr;
      if (other == nullptr) continue;
      positions[own] = blocks_.size();
      blocks_.push_back({own, match_sizes(sizes_of_parts(*other, small.names), sizes_of_parts(*own, large.names),
                                          {small.batch, large.batch})});
    }
    blocks_[positions[own]].buffers.push_back(i);
  }
}

Bytes BatchModel::ScaledBlock::at(double batch) const {
  std::vector<BlockPart> scaled = block->parts;
  const Bytes most_for_one = kMaxBytes / std::ssize(scaled);
  for (size_t i = 0; i < scaled.size(); ++i) scaled[i].bytes = std::min(parts[i].scaling.at(batch), most_for_one);
  // XLA leaves gaps between the parts, and is taken to leave the same share.
  const double with_gaps = static_cast<double>(block->bytes) / static_cast<double>(total_bytes(block->at_peak));
  return Scaling{.fixed = with_gaps * static_cast<double>(total_bytes(parts_at_peak(scaled)))}.at(batch);
}

std::vector<Bytes> BatchModel::sizes_at(double batch) const {
  std::vector<Bytes> sizes;
  sizes.reserve(scalings_.size());
  for (const Scaling& scaling : scalings_) sizes.push_back(scaling.at(batch));
  for (const ScaledBlock& block : blocks_) {
    const Bytes size = block.at(batch);
    for (const uint32_t buffer : block.buffers) sizes[buffer] = size;
  }
  return sizes;
}

Bytes BatchModel::requested_peak(double batch) const {
  const std::vector<Bytes> sizes = sizes_at(batch);
  Bytes live = 0;
  Bytes peak = 0;
  for (const Change& change : changes_) {
    live += change.is_free ? -sizes[change.buffer] : sizes[change.buffer];
    if (live >= kMaxBytes) return kMaxBytes;
    peak = std::max(peak, live);
  }
  return peak;
}

// At worst all of it follows the batch from the larger run on.
double BatchModel::unseen_growth(double batch) const {
  return fixed_in_opaque_block_ * std::max(0.0, batch / static_cast<double>(recorded_batch_) - 1);
}

std::optional<Bytes> BatchModel::peak_in_pool(double batch, const PoolRules& rules) const {
  const std::vector<Bytes> sizes = sizes_at(batch);
  std::vector<std::optional<BfcPool::Address>> addresses(sizes.size());
  std::set<StepIndex> steps_with_a_wait;
  BfcPool pool(rules);
  Bytes peak = 0;
  for (const Change& change : changes_) {
    std::optional<BfcPool::Address>& address = addresses[change.buffer];
    if (change.is_free) {
      if (address) pool.release(*address);
      continue;
    }
    address = pool.allocate(sizes[change.buffer]);
    peak = std::max(peak, pool.in_use());
    if (address) continue;
    const std::optional<StepIndex> step = racing_in_[change.buffer];
    if (!step || sizes[change.buffer] > pool.in_use() / kInUseForEachByteThatWaits) return std::nullopt;
    steps_with_a_wait.insert(*step);
    if (steps_with_a_wait.size() * kStepsForEachWithAWait > step_count_) return std::nullopt;
  }
  return peak;
}

}  // namespace mlog
