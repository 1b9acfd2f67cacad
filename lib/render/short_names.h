#pragma once

#include <string>
#include <vector>

namespace mlog {

// Shortens each to the width, so that those which differ still do.
void shorten_apart(std::vector<std::string>& names, size_t width);

}  // namespace mlog
