#pragma once

#include <string>
#include <vector>

namespace mlog {

// The command as a recording stores it, since recordings get passed around. "***" stands for the value of whatever is
// named like a token, key or password, and for the credentials in a URL. A word may be a whole script for a shell.
std::vector<std::string> without_secrets(std::vector<std::string> command);

}  // namespace mlog
