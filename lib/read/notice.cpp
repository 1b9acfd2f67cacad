#include "read/notice.h"

#include <algorithm>
#include <bit>

namespace mlog {
namespace {

constexpr int32_t kLastBin = kBinCount - 1;

// Empties `items` unless every size is valid, and so is their sum. An unsound item has size -1.
template <typename Item, typename SizeOf>
bool keep_if_sum_fits(std::vector<Item>& items, SizeOf size_of) {
  Bytes total = 0;
  for (const Item& item : items) {
    const Bytes size = size_of(item);
    if (!is_valid_size(size) || !is_valid_size(total + size)) {
      items.clear();
      return false;
    }
    total += size;
  }
  return true;
}

}  // namespace

bool drop_invalid_sizes(Failure& failure) {
  bool sound = true;
  for (std::optional<Figure>* figure :
       {&failure.request, &failure.limit, &failure.in_use, &failure.peak, &failure.pool, &failure.requested_in_use}) {
    if (*figure && !(is_valid_size((*figure)->bytes) && is_valid_size((*figure)->tolerance))) {
      figure->reset();
      sound = false;
    }
  }
  sound &= keep_if_sum_fits(failure.chunks, [](const Chunk& chunk) {
    return chunk.size < 0 || chunk.requested_size < 0 ? -1 : std::max(chunk.size, chunk.requested_size);
  });
  sound &= keep_if_sum_fits(failure.bins, [](const Bin& bin) {
    const auto [lowest, highest] = std::minmax({bin.bytes, bin.bytes_in_use, bin.chunks, bin.chunks_in_use});
    return lowest < 0 || bin.number < 0 || bin.number > kLastBin ? -1 : highest;
  });
  sound &= keep_if_sum_fits(failure.size_classes, [](const SizeClass& group) {
    Bytes total = 0;
    const bool unsound = group.chunk_bytes <= 0 || __builtin_mul_overflow(group.chunk_bytes, group.chunks, &total);
    return unsound ? -1 : total;
  });
  sound &=
      keep_if_sum_fits(failure.history, [](const SizeSample& sample) { return is_valid_size(sample.bytes) ? 0 : -1; });
  return sound;
}

int32_t bin_of(Bytes size) {
  const auto multiples = static_cast<uint64_t>(std::max(size, kChunkAlignment) / kChunkAlignment);
  return std::min(kLastBin, 63 - std::countl_zero(multiples));
}

}  // namespace mlog
