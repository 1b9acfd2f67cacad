#include "analyze/forecast/batch_model.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "analyze/block_parts.h"

namespace mlog {
namespace {

// Threads order each step differently, so several are replayed. The pool has settled by then.
constexpr size_t kStepsReplayed = 16;
// The replay goes on to any later moment that is higher than those by this much, as validation may be.
constexpr double kRiseWorthReplaying = 1.02;

std::vector<Sized> sizes_of_parts(const XlaBlock& block, const Names& names) {
  std::vector<Sized> sizes;
  sizes.reserve(block.parts.size());
  for (const BlockPart& part : block.parts) sizes.push_back({names[part.kernel], 0, part.bytes, part.shape});
  return sizes;
}

}  // namespace

BatchModel::BatchModel(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches) {
  order_changes(large);
  for (const Change& change : changes_) {
    if (!change.is_free) scalings_.push_back(matches[change.buffer].scaling);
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

std::optional<Bytes> BatchModel::peak_in_pool(double batch, const PoolRules& rules) const {
  const std::vector<Bytes> sizes = sizes_at(batch);
  std::vector<BfcPool::Address> addresses(sizes.size());
  BfcPool pool(rules);
  Bytes peak = 0;
  for (const Change& change : changes_) {
    if (change.is_free) {
      pool.release(addresses[change.buffer]);
      continue;
    }
    const std::optional<BfcPool::Address> address = pool.allocate(sizes[change.buffer]);
    if (!address) return std::nullopt;
    addresses[change.buffer] = *address;
    peak = std::max(peak, pool.in_use());
  }
  return peak;
}

}  // namespace mlog
