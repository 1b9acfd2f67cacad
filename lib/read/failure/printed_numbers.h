#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "model/failure.h"

namespace mlog {

// A number that overflows gives -1, and so counts as an invalid size.
int64_t printed_number(std::string_view digits);

// "4194304" and "512B" are exact; "4.00MiB" is good to half of its last digit.
std::optional<Figure> printed_size(std::string_view text);

}  // namespace mlog
