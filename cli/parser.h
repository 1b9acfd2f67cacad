#pragma once

#include <string>
#include <vector>

#include "command.h"

namespace mlog {

// Stores the arguments in the options. Returns false if they ask for help. Throws Error for bad usage.
bool parse_arguments(const std::string& command, const Options& options, std::vector<std::string> arguments);

// " Did you mean X?" for the closest of `known`, if one is close.
std::string suggest(std::string_view typed, const std::vector<std::string>& known);

}  // namespace mlog
