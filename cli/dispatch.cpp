#include "dispatch.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "commands/commands.h"
#include "help.h"
#include "io/output.h"
#include "parser.h"
#include "spelling.h"

namespace mlog {
namespace {

int print_and_succeed(std::string_view text) {
  write_file("-", [&](Output& output) { output << text; });
  return kExitOk;
}

[[noreturn]] void refuse_as_command(const std::string& word, const std::vector<std::string>& names) {
  std::string hint = did_you_mean(word, names);
  std::error_code ignored;
  if (std::filesystem::exists(word, ignored)) hint = fmt::format(" Try `memlog summary {}`.", word);
  throw Error("'{}' is not a command.{} The commands are {}.", word, hint, fmt::join(names, ", "));
}

// For arguments in which the parser found no command.
[[noreturn]] void refuse_arguments(const std::vector<std::string>& arguments, const std::vector<std::string>& names) {
  const auto name = std::ranges::find_first_of(arguments, names);
  if (name == arguments.end() || !std::prev(name)->starts_with('-')) refuse_as_command(arguments[0], names);
  throw Error("no command given: '{}' was taken as the value of {}. Put the command first.", *name, *std::prev(name));
}

}  // namespace

int dispatch(std::vector<std::string> arguments) {
  const std::vector<DeclaredCommand> commands = all_commands();
  if (arguments.empty()) {
    write_fully(STDERR_FILENO, program_help(commands));
    return kExitUnusable;
  }
  if (arguments[0] == "help") arguments[0] = "--help";
  const std::string& first = arguments[0];
  if (first == "--version" || first == "-V") return print_and_succeed("memlog " MEMLOG_VERSION "\n");
  const std::vector<std::string> names = names_of(commands);
  if (!first.starts_with('-') && std::ranges::count(names, first) == 0) refuse_as_command(first, names);

  const auto [command, wants_help] = parse_arguments(commands, arguments);
  if (command == nullptr && wants_help) return print_and_succeed(program_help(commands));
  if (command == nullptr) refuse_arguments(arguments, names);
  if (wants_help) return print_and_succeed(command_help(*command));
  return command->command->run();
}

}  // namespace mlog
