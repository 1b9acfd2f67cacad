#include "analyze/pool_layout.h"

#include <algorithm>

namespace mlog {
namespace {

bool agrees_with_totals(const PoolLayout& layout, const Failure& failure) {
  int64_t chunks_in_bins = 0;
  for (const Bin& bin : failure.bins) chunks_in_bins += bin.chunks;
  const bool all_bins = bins_cover_pool(failure);
  if (all_bins && chunks_in_bins != std::ssize(layout.chunks)) return false;
  if (failure.pool && !failure.pool->admits(layout.in_use + layout.free)) return false;
  if (failure.in_use)
    return failure.in_use->admits(layout.in_use) && (!layout.chunks.empty() || failure.bins.size() == kBinCount);
  return all_bins;
}

}  // namespace

bool bins_cover_pool(const Failure& failure) {
  return failure.bins.size() == kBinCount && std::ranges::any_of(failure.bins, &Bin::chunks_in_use);
}

PoolLayout lay_out(const Failure& failure) {
  PoolLayout layout;
  for (const Chunk& chunk : failure.chunks) {
    layout.chunks.push_back(&chunk);
    (chunk.in_use ? layout.in_use : layout.free) += chunk.size;
    if (!chunk.in_use) layout.largest_free = std::max(layout.largest_free, chunk.size);
  }
  std::ranges::stable_sort(layout.chunks, {}, &Chunk::address);
  std::vector<uint64_t> region_starts = failure.region_starts;
  std::ranges::sort(region_starts);

  const Chunk* before = nullptr;
  bool holes = false;
  for (const Chunk* chunk : layout.chunks) {
    const bool gap = before != nullptr && chunk->address - before->address != static_cast<uint64_t>(before->size);
    // Two regions can touch. Free chunks within one are always merged, so two in a row show a border.
    const bool both_free = before != nullptr && !before->in_use && !chunk->in_use;
    const bool stated = std::ranges::binary_search(region_starts, chunk->address);
    holes = holes || (gap && !stated && !region_starts.empty() && chunk->address > region_starts.front());
    layout.begins_region.push_back(before == nullptr || gap || both_free || stated);
    before = chunk;
  }
  // With no pool size and no bins to check against, only a hole shows that a free chunk's line is missing.
  layout.complete = agrees_with_totals(layout, failure) && !(holes && !failure.pool && failure.bins.empty());
  return layout;
}

std::string draw_pool(const PoolLayout& layout, size_t width) {
  const auto total = static_cast<double>(layout.in_use + layout.free);
  if (total == 0) return "";
  std::vector<double> used(width);
  double begin = 0;
  for (const Chunk* chunk : layout.chunks) {
    const double end = begin + static_cast<double>(chunk->size) / total * static_cast<double>(width);
    for (auto cell = static_cast<size_t>(begin); chunk->in_use && cell < width && static_cast<double>(cell) < end;
         ++cell) {
      used[cell] += std::min(end, static_cast<double>(cell + 1)) - std::max(begin, static_cast<double>(cell));
    }
    begin = end;
  }
  std::string picture;
  for (const double share : used) picture += share > 0.9 ? '#' : "+."[share < 1e-9 ? 1 : 0];
  return picture;
}

std::vector<const Chunk*> chunks_in_the_way(const PoolLayout& layout, Bytes request) {
  using Cost = std::pair<int64_t, Bytes>;
  const auto& chunks = layout.chunks;
  std::optional<Cost> best_cost;
  std::span<const Chunk* const> best;
  Cost cost{0, 0};
  Bytes room = 0;
  const auto count = [&](const Chunk& chunk, int sign) {
    room += sign * chunk.size;
    if (chunk.in_use) cost = {cost.first + sign, cost.second + sign * chunk.size};
  };
  for (size_t first = 0, last = 0; last < chunks.size(); ++last) {
    while (layout.begins_region[last] && first < last) count(*chunks[first++], -1);
    count(*chunks[last], 1);
    while (first < last && room - chunks[first]->size >= request) count(*chunks[first++], -1);
    if (room >= request && (!best_cost || cost < *best_cost)) {
      best_cost = cost;
      best = std::span(chunks).subspan(first, last - first + 1);
    }
  }
  std::vector<const Chunk*> in_the_way;
  std::ranges::copy_if(best, std::back_inserter(in_the_way), &Chunk::in_use);
  return in_the_way;
}

}  // namespace mlog
