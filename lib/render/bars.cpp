#include "render/bars.h"

#include <algorithm>
#include <array>

namespace mlog {

std::vector<std::string> draw_bars(std::span<const int64_t> values, size_t height) {
  constexpr std::array kCells{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr size_t kEighths = kCells.size() - 1;
  int64_t top = 1;
  for (const int64_t value : values) top = std::max(top, value);
  std::vector<std::string> rows(height);
  for (const int64_t value : values) {
    const double share = static_cast<double>(std::max<int64_t>(0, value)) / static_cast<double>(top);
    size_t left = static_cast<size_t>(share * static_cast<double>(height * kEighths)) + 1;
    for (size_t row = height; row > 0; --row) {
      const size_t filled = std::min(left, kEighths);
      rows[row - 1] += kCells.at(filled);
      left -= filled;
    }
  }
  return rows;
}

std::vector<int64_t> resample(std::span<const int64_t> values, size_t count) {
  std::vector<int64_t> sampled;
  for (size_t i = 0; i < count && !values.empty(); ++i) {
    const size_t first = i * values.size() / count;
    const size_t end = std::max(first + 1, (i + 1) * values.size() / count);
    sampled.push_back(std::ranges::max(values.subspan(first, end - first)));
  }
  return sampled;
}

}  // namespace mlog
