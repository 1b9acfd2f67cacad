#pragma once

#include <string>
#include <vector>

namespace mlog {

// " Did you mean X?" for the closest of `known`, if one is close.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known);

}  // namespace mlog
