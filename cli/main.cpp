#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "commands/commands.h"
#include "console.h"
#include "formats/messages/messages.h"
#include "help.h"
#include "io/file_descriptor.h"
#include "io/output.h"
#include "parser/parser.h"

namespace mlog {
namespace {

int print_and_succeed(std::string_view text) {
  write_file("-", [&](Output& output) { output << text; });
  return kExitOk;
}

int run(const std::vector<std::string>& arguments) {
  const std::vector<DeclaredCommand> commands = all_commands();
  if (arguments.empty()) {
    write_fully(STDERR_FILENO, program_help(commands));
    return kExitUnusable;
  }
  if (arguments[0] == "--version" || arguments[0] == "-V") return print_and_succeed("memlog " MEMLOG_VERSION "\n");
  const auto [command, wants_help] = parse_arguments(commands, arguments);
  if (wants_help) return print_and_succeed(command != nullptr ? command_help(*command) : program_help(commands));
  return command->command->run();
}

}  // namespace
}  // namespace mlog

int main(int argc, char** argv) {
  // Both then show as errors from write(), and are handled there.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    mlog::silence_protobuf();
    return mlog::run({argv + 1, argv + argc});
  } catch (const mlog::PipeClosed&) {
    return mlog::kExitOk;
  } catch (const std::bad_alloc&) {
    mlog::tell_user("out of memory. Analyse a part of the log, or use a machine with more.");
  } catch (const std::exception& error) {
    mlog::tell_user(error.what());
  }
  return mlog::kExitUnusable;
}
