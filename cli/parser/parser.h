// Reads the command line, and the config file that it may name, into a command's options.
// CLI11 and toml++ are slow to compile, so they stay behind this header, in a unit of their own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "command.h"

namespace mlog {

struct Invocation {
  const DeclaredCommand* command = nullptr;  // Null only if the program's own help is wanted.
  bool wants_help = false;
};

// Finds the command among one or more arguments, and stores the others in its options. Throws Error for bad usage.
Invocation parse_arguments(std::span<const DeclaredCommand> commands, std::vector<std::string> arguments);

}  // namespace mlog
