#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/failure.h"

namespace mlog {

// A number that overflows gives -1, and so counts as an invalid size.
int64_t printed_number(std::string_view digits);

// "4194304" and "512B" are exact; "4.00MiB", "4.00M" and "184. MiB" are good to half of their last digit.
std::optional<Figure> printed_size(std::string_view text);

// From what stands between a shape's brackets.
std::vector<int64_t> printed_dimensions(std::string_view text);

// A line as it can stand in a sentence: without its logger's prefix, and of a bounded length.
std::string quotation(std::string_view line);

}  // namespace mlog
