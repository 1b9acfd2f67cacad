#include "oom/pool.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/containers.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

bool agrees_with_totals(const PoolLayout& layout, const Failure& failure) {
  int64_t chunks_in_bins = 0;
  for (const Bin& bin : failure.bins) chunks_in_bins += bin.chunks;
  const bool all_bins = bins_cover_pool(failure);
  // Some releases count the gap in a bin's totals, and some do not.
  const int64_t unbinned = std::ssize(layout.chunks) - chunks_in_bins;
  if (all_bins && unbinned != 0 && unbinned != std::ranges::count_if(failure.chunks, is_central_gap)) return false;
  // Up to TensorFlow 0.7, free chunks show only in the bins.
  if (std::ranges::count(failure.chunks, false, &Chunk::in_use) == 0 && free_chunks_in_bins(failure).count > 0)
    return false;
  if (failure.pool && !failure.pool->admits(layout.in_use + layout.free)) return false;
  if (!failure.in_use) return all_bins;
  // No chunks may mean an empty pool, or a paste without them. The bins come first, so they tell which.
  const bool lists_chunks = !layout.chunks.empty() || std::ssize(failure.bins) == kBinCount;
  return lists_chunks && failure.in_use->admits(layout.in_use);
}

// Consecutive chunks, as a window slides over them.
struct ChunkWindow {
  size_t first = 0;
  Bytes bytes = 0;
  int64_t chunks_in_use = 0;
  Bytes bytes_in_use = 0;

  void extend(const Chunk& chunk) {
    bytes += chunk.size;
    if (!chunk.in_use) return;
    ++chunks_in_use;
    bytes_in_use += chunk.size;
  }

  void drop_first(const Chunk& chunk) {
    ++first;
    bytes -= chunk.size;
    if (!chunk.in_use) return;
    --chunks_in_use;
    bytes_in_use -= chunk.size;
  }

  std::pair<int64_t, Bytes> cost_to_clear() const { return {chunks_in_use, bytes_in_use}; }
};

std::vector<ChunkOwner> single_holders(std::span<const Buffer> live, const PoolLayout& layout, const Names& names) {
  if (layout.complete) {
    std::vector<const Chunk*> in_use;
    std::ranges::copy_if(layout.chunks, std::back_inserter(in_use), &Chunk::in_use);
    return name_chunks(live, in_use, names);
  }
  std::vector<ChunkOwner> holders;
  holders.reserve(live.size());
  for (const Buffer& buffer : live) {
    holders.push_back({names[buffer.kernel], buffer.bytes, 1, buffer.address, &buffer});
  }
  return holders;
}

std::vector<ChunkOwner> listed_holders(const LoggedFailure& logged) {
  std::vector<ChunkOwner> holders;
  if (!logged.error) return holders;
  for (const ListedBuffer& buffer : logged.error->buffers) {
    holders.push_back({.kernel = buffer.name, .bytes = buffer.bytes, .buffers = buffer.count, .listed = &buffer});
  }
  // A row that sums up the rest has no count, and comes last.
  std::ranges::stable_sort(holders, std::greater(),
                           [](const ChunkOwner& holder) { return std::pair(holder.buffers > 0, holder.bytes); });
  return holders;
}

bool passes(const ChunkFilter& filter, const Chunk& chunk, const ChunkOwner& holder) {
  if (filter.state == ChunkState::kInUse && !chunk.in_use) return false;
  if (filter.state == ChunkState::kFree && chunk.in_use) return false;
  if (!filter.kernel) return true;
  return chunk.in_use && (filter.kernel->found_in(holder.kernel) || filter.kernel->found_in(chunk.op_name));
}

}  // namespace

PoolLayout lay_out(const Failure& failure) {
  PoolLayout layout;
  for (const Chunk& chunk : failure.chunks) {
    layout.chunks.push_back(&chunk);
    if (chunk.in_use) {
      layout.in_use += chunk.size;
    } else {
      layout.free += chunk.size;
      layout.largest_free = std::max(layout.largest_free, chunk.size);
    }
  }
  std::ranges::stable_sort(layout.chunks, {}, &Chunk::address);
  std::vector<uint64_t> region_starts = failure.region_starts;
  std::ranges::sort(region_starts);

  const Chunk* before = nullptr;
  bool has_hole = false;
  for (const Chunk* chunk : layout.chunks) {
    const bool gap = before != nullptr && chunk->address - before->address != static_cast<uint64_t>(before->size);
    // Two regions can touch. Free chunks within one are always merged, so two in a row show a border.
    const bool both_free = before != nullptr && !before->in_use && !chunk->in_use;
    const bool stated = std::ranges::binary_search(region_starts, chunk->address);
    if (gap && !stated && !region_starts.empty() && chunk->address > region_starts.front()) has_hole = true;
    layout.begins_region.push_back(before == nullptr || gap || both_free || stated);
    before = chunk;
  }
  // With no pool size and no bins to check against, only a hole shows that a free chunk's line is missing.
  const bool lacks_a_free_chunk = has_hole && !failure.pool && failure.bins.empty();
  layout.complete = agrees_with_totals(layout, failure) && !lacks_a_free_chunk;
  return layout;
}

FreeChunks free_chunks_in_bins(const Failure& failure) {
  FreeChunks free;
  for (const Bin& bin : failure.bins) {
    free.bytes += std::max<Bytes>(0, bin.bytes - bin.bytes_in_use);
    free.count += std::max<int64_t>(0, bin.chunks - bin.chunks_in_use);
  }
  return free;
}

std::vector<double> use_by_cell(const PoolLayout& layout, size_t cells) {
  const auto total = static_cast<double>(layout.in_use + layout.free);
  if (total == 0) return {};
  std::vector<double> used(cells);
  double end = 0;
  for (const Chunk* chunk : layout.chunks) {
    const double begin = end;
    end += static_cast<double>(chunk->size) / total * static_cast<double>(cells);
    if (!chunk->in_use) continue;
    for (auto cell = static_cast<size_t>(begin); cell < cells && static_cast<double>(cell) < end; ++cell) {
      used[cell] += std::min(end, static_cast<double>(cell + 1)) - std::max(begin, static_cast<double>(cell));
    }
  }
  return used;
}

std::vector<const Chunk*> chunks_in_the_way(const PoolLayout& layout, Bytes request) {
  const std::span<const Chunk* const> chunks = layout.chunks;
  std::span<const Chunk* const> best;
  ChunkWindow best_window;
  ChunkWindow window;
  for (size_t last = 0; last < chunks.size(); ++last) {
    if (layout.begins_region[last]) window = {.first = last};
    window.extend(*chunks[last]);
    while (window.first < last && window.bytes - chunks[window.first]->size >= request) {
      window.drop_first(*chunks[window.first]);
    }
    if (window.bytes >= request && (best.empty() || window.cost_to_clear() < best_window.cost_to_clear())) {
      best_window = window;
      best = chunks.subspan(window.first, last - window.first + 1);
    }
  }
  std::vector<const Chunk*> in_the_way;
  std::ranges::copy_if(best, std::back_inserter(in_the_way), &Chunk::in_use);
  return in_the_way;
}

std::vector<Bin> most_exact_bins(const Failure& failure, const PoolLayout& layout) {
  if (!layout.complete || !failure.from_text) return failure.bins;
  std::vector<Bin> bins;
  bins.reserve(kBinCount);
  for (int32_t number = 0; number < kBinCount; ++number) bins.push_back({.number = number});
  for (const Chunk* chunk : layout.chunks) {
    Bin& bin = bins[static_cast<size_t>(bin_of(chunk->size))];
    bin.bytes += chunk->size;
    ++bin.chunks;
    if (!chunk->in_use) continue;
    bin.bytes_in_use += chunk->size;
    ++bin.chunks_in_use;
  }
  return bins;
}

std::vector<ChunkOwner> name_chunks(std::span<const Buffer> live, std::span<const Chunk* const> chunks,
                                    const Names& names) {
  IntegerMap<uint64_t, const Buffer*> by_address;
  for (const Buffer& buffer : live) by_address[buffer.address] = &buffer;
  std::vector<ChunkOwner> holders;
  holders.reserve(chunks.size());
  for (const Chunk* chunk : chunks) {
    ChunkOwner& holder = holders.emplace_back(ChunkOwner{"", chunk->size, 1, chunk->address});
    if (!chunk->in_use) continue;
    holder.kernel = chunk->op_name;
    const auto found = by_address.find(chunk->address);
    if (found == by_address.end()) continue;
    holder.buffer = found->second;
    // A debug build's op says more than a size does, and less than a record.
    const bool has_real_name = holder.buffer->origin != Origin::kUnnamed;
    if (has_real_name || holder.kernel.empty()) holder.kernel = names[holder.buffer->kernel];
  }
  return holders;
}

std::vector<ChunkOwner> holders_by_kernel(const LoggedFailure& logged, std::span<const Buffer> live,
                                          const PoolLayout& layout, const Names& names) {
  // Most dumps name nothing, and may have a million chunks.
  const auto is_named = [](const Chunk* chunk) { return !chunk->op_name.empty(); };
  if (live.empty() && std::ranges::none_of(layout.chunks, is_named)) return listed_holders(logged);
  std::vector<ChunkOwner> singles = single_holders(live, layout, names);
  if (std::ranges::all_of(singles, [](const ChunkOwner& single) { return single.kernel.empty(); }))
    return listed_holders(logged);
  std::ranges::stable_sort(singles, std::greater(), &ChunkOwner::bytes);
  std::map<std::pair<std::string, PlaceId>, ChunkOwner> by_kernel;
  for (const ChunkOwner& single : singles) {
    const auto [entry, added] = by_kernel.try_emplace({single.kernel, single.place()}, single);
    if (added) continue;
    entry->second.bytes += single.bytes;
    ++entry->second.buffers;
  }
  std::vector<ChunkOwner> holders;
  holders.reserve(by_kernel.size());
  for (auto& [kernel, holder] : by_kernel) holders.push_back(std::move(holder));
  std::ranges::stable_sort(holders, std::greater(), &ChunkOwner::bytes);
  return holders;
}

std::vector<ChunkRow> list_chunks(const LoggedFailure& logged, std::span<const Buffer> live, const PoolLayout& layout,
                                  const Names& names, const ChunkFilter& filter) {
  uint64_t latest_action = 0;
  for (const Chunk* chunk : layout.chunks) latest_action = std::max(latest_action, chunk->action_count);
  std::vector<ChunkOwner> holders = name_chunks(live, layout.chunks, names);
  std::vector<ChunkRow> rows;
  rows.reserve(holders.size());
  int64_t region = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const Chunk& chunk = *layout.chunks[i];
    if (layout.begins_region[i]) ++region;
    if (!passes(filter, chunk, holders[i])) continue;
    ChunkRow& row = rows.emplace_back(ChunkRow{&chunk, std::move(holders[i]), region});
    if (chunk.in_use && !logged.failure.from_text) {
      row.requested = chunk.requested_size;
    } else if (row.holder.buffer != nullptr) {
      row.requested = row.holder.buffer->requested;
    }
    if (chunk.action_count != 0) {
      row.age = static_cast<int64_t>(std::min<uint64_t>(latest_action - chunk.action_count, INT64_MAX));
    }
  }
  return rows;
}

}  // namespace mlog
