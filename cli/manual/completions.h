// The scripts with which bash and zsh complete memlog's commands, options and choices.
#pragma once

#include <span>
#include <string>

#include "command.h"

namespace mlog {

std::string bash_completion(std::span<const DeclaredCommand> commands);
std::string zsh_completion(std::span<const DeclaredCommand> commands);

}  // namespace mlog
