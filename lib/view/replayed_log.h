#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/run.h"

namespace mlog {

// A run, and what the user calls it. Answers point into it.
struct ReplayedLog {
  std::string name;
  std::string arguments;  // What selects this log and its steps again.
  Run run;

  const Names& names() const { return *run.names; }
  // Its name, and which process it is of a recording with several.
  std::string title() const;
  // Known only for a recording that tells processes apart.
  std::optional<int64_t> process() const;
  // A command line to suggest for this log.
  std::string command(std::string_view verb, std::string_view options = "") const;
};

// A path as a suggested command has it. Standard input cannot be read again, so a placeholder stands for that.
std::string path_in_command(const std::string& path);

}  // namespace mlog
