#pragma once

#include <span>
#include <string>

#include "command.h"

namespace mlog {

std::string program_man_page(std::span<const DeclaredCommand> commands);
std::string command_man_page(const DeclaredCommand& command);
std::string bash_completion(std::span<const DeclaredCommand> commands);
std::string zsh_completion(std::span<const DeclaredCommand> commands);

}  // namespace mlog
