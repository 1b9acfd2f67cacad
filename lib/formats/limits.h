// What keeps a small file from taking a machine's memory. Compressed input can unpack to a thousand times its size, and
// two bytes of that can stand for a message that takes a hundred. docs/formats.md lists the limits.
#pragma once

#include <cstdint>
#include <string_view>

namespace mlog {

// TensorFlow allows 254.
constexpr int64_t kMostDimensions = 256;
// A part is a nested message, a text or an item of a list. The largest real records, XLA's plans, have a tenth of this.
constexpr int64_t kMostPartsOfRecord = 2'000'000;
// Real chunks are so long that fewer than this fit into a record.
constexpr int64_t kMostPartsOfDump = 5'000'000;

// For what no job writes: "a shape" of more than 256 "dimension"s.
[[noreturn]] void refuse_as_too_large(std::string_view what, int64_t most, std::string_view noun);

inline void check_dimensions(int64_t count) {
  if (count > kMostDimensions) refuse_as_too_large("a shape", kMostDimensions, "dimension");
}

}  // namespace mlog
