#pragma once

#include <optional>
#include <string>

namespace mlog {

// The files that `check` is given, other than its logs.
struct CheckFiles {
  std::optional<std::string> baseline;
  std::optional<std::string> config;
  std::optional<std::string> junit;
  std::optional<std::string> save_baseline;
};

// Throws Error if an output would take the place of a log, or of another of these files. A baseline may replace one.
void refuse_overwriting(const CheckFiles& files);

}  // namespace mlog
