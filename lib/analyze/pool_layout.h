// What the chunks of a dump say about the pool.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "read/notice.h"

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

// Whether the dump has all the bins, and they count the chunks in use too. Up to TensorFlow 1.3 they do not.
bool bins_cover_pool(const Failure& failure);

// `width` characters: # in use, + partly in use, . free.
std::string draw_pool(const PoolLayout& layout, size_t width);

// The fewest chunks, and then the fewest bytes, whose release would leave `request` free in one piece.
std::vector<const Chunk*> chunks_in_the_way(const PoolLayout& layout, Bytes request);

}  // namespace mlog
