#pragma once

#include <span>
#include <string>

#include "command.h"

namespace mlog {

struct DescribedCommand {
  CommandInfo info;
  std::vector<Option> options;
};

std::string program_man_page(std::span<const DescribedCommand> commands);
std::string command_man_page(const DescribedCommand& command);
std::string bash_completion(std::span<const DescribedCommand> commands);
std::string zsh_completion(std::span<const DescribedCommand> commands);

}  // namespace mlog
