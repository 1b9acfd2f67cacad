#include "analyze/block_parts.h"

namespace mlog {
namespace {

const XlaBlock* block_of_same_size(const Buffer& buffer, const Names& names) {
  if (buffer.block.empty()) return nullptr;
  const XlaBlock& block = names[buffer.block];
  if (block.bytes != buffer.requested || block.bytes > buffer.bytes) return nullptr;
  return &block;
}

}  // namespace

const XlaBlock* block_of(const Buffer& buffer, const Names& names) {
  // A result outlives the call, and the block does not.
  if (buffer.reach == Reach::kOneKernel) return block_of_same_size(buffer, names);
  return block_by_size_of(buffer, names);
}

const XlaBlock* block_by_size_of(const Buffer& buffer, const Names& names) {
  const XlaBlock* block = block_of_same_size(buffer, names);
  if (block == nullptr || block->shares_size) return nullptr;
  return block;
}

std::vector<Buffer> split_block(const Buffer& whole, const XlaBlock& block) {
  Buffer rest = whole;
  rest.block = {};
  rest.origin = Origin::kRestOfBlock;
  std::vector<Buffer> buffers;
  buffers.reserve(block.at_peak.size() + 1);
  for (const BlockPart& part : block.at_peak) {
    Buffer& buffer = buffers.emplace_back(rest);
    buffer.origin = part.has_op ? Origin::kOpInBlock : Origin::kOpcodeInBlock;
    buffer.bytes = part.bytes;
    buffer.requested = part.bytes;
    buffer.kernel = part.kernel;
    if (!part.place.empty()) buffer.place = part.place;
    buffer.phase = part.phase;
    buffer.dtype = part.dtype;
    buffer.shape = part.shape;
    rest.bytes -= part.bytes;
    rest.requested -= part.bytes;
  }
  buffers.push_back(rest);
  return buffers;
}

}  // namespace mlog
