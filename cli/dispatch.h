#pragma once

#include <string>
#include <vector>

namespace mlog {

// Runs the command that the arguments name, and returns the exit status.
int dispatch(std::vector<std::string> arguments);

}  // namespace mlog
