// What keeps a small file from taking a machine's memory. Compressed input can unpack to a thousand times its size, and
// two bytes of that can stand for a message that takes a hundred. docs/formats.md lists the limits.
#pragma once

#include <cstdint>
#include <string_view>

namespace mlog {

// TensorFlow allows 254.
constexpr int64_t kMostDimensions = 256;
// A part is a nested message, a text or an item of a list. The largest real messages are dumps, with one for each
// chunk.
constexpr int64_t kMostParts = 2'000'000;

// Throws LimitError: "a shape" has more than 256 "dimension"s.
[[noreturn]] void refuse_as_too_large(std::string_view what, int64_t most, std::string_view noun);

inline void check_dimensions(int64_t count) {
  if (count > kMostDimensions) refuse_as_too_large("a shape", kMostDimensions, "dimension");
}

}  // namespace mlog
