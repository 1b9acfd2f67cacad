#pragma once

#include <istream>
#include <string>
#include <vector>

namespace mlog {

struct ConfigEntry {
  std::string key;
  std::vector<std::string> values;  // As they would be typed on the command line.
};

// The keys at the top of a TOML file, and under [section]. Throws Error if it is not TOML.
// CLI11's own reader is not used: what it makes of escapes, "#" and long arrays varies between its versions.
std::vector<ConfigEntry> read_config(std::istream& input, const std::string& section);

}  // namespace mlog
