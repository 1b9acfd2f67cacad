#include "dispatch.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "help.h"
#include "parser.h"
#include "write/output.h"

namespace mlog {
namespace {

int print(std::string_view text) {
  Output output("-");
  (output << text).commit();
  return kExitOk;
}

int run_command(Command& command, std::vector<std::string> arguments) {
  Options options;
  command.declare(options);
  if (!parse_arguments(command.info().name, options, std::move(arguments)))
    return print(command_help(command.info(), options));
  return command.run();
}

}  // namespace

int dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) {
    write_fully(STDERR_FILENO, program_help());
    return kExitUnusable;
  }
  if (arguments[0] == "--version" || arguments[0] == "-V") return print("memlog " MEMLOG_VERSION "\n");
  if (arguments[0] == "help") arguments[0] = "--help";

  const std::vector<std::unique_ptr<Command>> commands = all_commands();
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const auto& command : commands) names.push_back(command->info().name);
  // Options may come before the command, as in `memlog --json summary`.
  const auto candidates_end = arguments[0].starts_with('-') ? arguments.end() : arguments.begin() + 1;
  const auto name = std::find_first_of(arguments.begin(), candidates_end, names.begin(), names.end());
  if (name != candidates_end) {
    Command& command = *commands[static_cast<size_t>(std::ranges::find(names, *name) - names.begin())];
    arguments.erase(name);
    return run_command(command, std::move(arguments));
  }
  if (arguments[0] == "--help" || arguments[0] == "-h") return print(program_help());
  std::error_code ignored;
  const std::string hint = std::filesystem::exists(arguments[0], ignored)
                               ? fmt::format(" Try `memlog summary {}`.", arguments[0])
                               : suggest(arguments[0], names);
  throw Error("'{}' is not a command.{} The commands are {}.", arguments[0], hint, join(names, ", "));
}

}  // namespace mlog
