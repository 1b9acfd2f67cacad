// What the chunks of a dump say about the pool.
#pragma once

#include <vector>

#include "model/failure.h"

namespace mlog {

struct PoolLayout {
  std::vector<const Chunk*> chunks;  // By address. They point into the failure.
  std::vector<bool> begins_region;
  Bytes in_use = 0;
  Bytes free = 0;
  Bytes largest_free = 0;
  bool complete = false;  // The list agrees with the dump's totals. Otherwise the figures above are of no use.
};

PoolLayout lay_out(const Failure& failure);

// The pool cut into equal cells, with the share of each that is in use. Empty for an empty pool.
std::vector<double> use_by_cell(const PoolLayout& layout, size_t cells);

// The fewest chunks, and then the fewest bytes, whose release would leave `request` free in one piece.
std::vector<const Chunk*> chunks_in_the_way(const PoolLayout& layout, Bytes request);

// A text dump rounds its bins' bytes, but a whole chunk list gives them exactly.
std::vector<Bin> most_exact_bins(const Failure& failure, const PoolLayout& layout);

}  // namespace mlog
