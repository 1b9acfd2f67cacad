#pragma once

#include <optional>
#include <string_view>

#include "read/read_options.h"

namespace mlog {

// Tells the format from the first bytes. All the binary formats can begin with 0x0A, as a blank line does,
// so each is checked by its structure. What fits none is read as text.
InputFormat detect_format(std::string_view head);

// What a file that held nothing for us seems to be: "an xz archive". Nothing for plain text.
std::optional<std::string_view> describe_foreign_format(std::string_view head);

}  // namespace mlog
