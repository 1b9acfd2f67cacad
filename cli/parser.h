#pragma once

#include <span>
#include <string>
#include <vector>

#include "command.h"

namespace mlog {

struct Invocation {
  const DeclaredCommand* command = nullptr;  // Null if the arguments name none.
  bool wants_help = false;
};

// Finds the command, and stores the arguments in its options. Throws Error for bad usage of that command.
Invocation parse_arguments(std::span<const DeclaredCommand> commands, std::vector<std::string> arguments);

}  // namespace mlog
