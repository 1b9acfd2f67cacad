// What --help prints, and the parts of it that the man pages share.
#pragma once

#include <span>
#include <string>

#include "command.h"

namespace mlog {

// The program as a whole, described as a command is.
CommandInfo program_info();

std::string program_help(std::span<const DeclaredCommand> commands);
std::string command_help(const DeclaredCommand& command);

// "-o, --output FILE".
std::string option_synopsis(const Option& option);
// Its help, with the choices if it has any.
std::string option_help(const Option& option);

}  // namespace mlog
