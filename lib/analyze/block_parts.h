// XLA's block of temporaries as the buffers that are in it.
#pragma once

#include <vector>

#include "model/buffer.h"
#include "model/names.h"

namespace mlog {

// Null unless the buffer is such a block. That may be known only once it has been freed.
const XlaBlock* block_of(const Buffer& buffer, const Names& names);

// The same, where its size alone tells. The answer does not change in the buffer's life.
const XlaBlock* block_by_size_of(const Buffer& buffer, const Names& names);

// A buffer for each part at the block's own peak, largest first. The last is the rest: it keeps the block's kernel,
// and its padding. They add up to `whole`, and have its lifetime.
std::vector<Buffer> split_block(const Buffer& whole, const XlaBlock& block);

}  // namespace mlog
