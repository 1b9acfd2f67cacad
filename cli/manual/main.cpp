#include "commands/commands.h"
#include "console.h"
#include "io/output.h"
#include "manual/manual.h"

namespace mlog {
namespace {

void write_manual(const std::string& man_directory, const std::string& completions_directory) {
  const auto write = [](const std::string& path, const std::string& text) {
    write_file(path, [&](Output& output) { output << text; });
  };
  std::vector<DeclaredCommand> commands = all_commands();
  for (DeclaredCommand& command : commands) {
    command.options.add("--help", "", "Show this command's help", nullptr).alias = "-h";
    write(man_directory + "/memlog-" + command.info.name + ".1", command_man_page(command));
  }
  write(man_directory + "/memlog.1", program_man_page(commands));
  write(completions_directory + "/memlog.bash", bash_completion(commands));
  write(completions_directory + "/_memlog", zsh_completion(commands));
}

}  // namespace
}  // namespace mlog

int main(int argc, char** argv) {
  try {
    if (argc == 3) {
      mlog::write_manual(argv[1], argv[2]);
      return mlog::kExitOk;
    }
    mlog::tell_user("usage: memlog-manual MAN_DIRECTORY COMPLETIONS_DIRECTORY");
  } catch (const std::exception& error) {
    mlog::tell_user(error.what());
  }
  return mlog::kExitUnusable;
}
