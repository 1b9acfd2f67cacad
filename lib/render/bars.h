// A bar chart in block characters, a cell wide for each bar.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace mlog {

// Its rows, from the top. It is scaled from zero to the highest value, and each bar shows at least its foot.
std::vector<std::string> draw_bars(std::span<const int64_t> values, size_t height);

// Exactly `count` values. Each is the highest of those that it stands for, so that no spike is lost.
std::vector<int64_t> resample(std::span<const int64_t> values, size_t count);

}  // namespace mlog
