// memlog-manual writes the man pages and the completions from the commands' own descriptions. `./dev docs` runs it.
#include <fmt/format.h>

#include "commands/commands.h"
#include "console.h"
#include "help.h"
#include "io/output.h"
#include "manual/completions.h"

namespace mlog {
namespace {

std::string roff_character(char c) {
  if (c == '\\') return "\\e";
  if (c == '-') return "\\-";
  if (c == '\'') return "\\(aq";
  if (c == '`') return "\\(ga";
  if (c == '^') return "\\(ha";
  return {c};
}

std::string roff(std::string_view text) {
  std::string escaped;
  if (text.starts_with('.')) escaped = "\\&";
  for (const char c : text) escaped += roff_character(c);
  return escaped;
}

std::string entry(std::string_view term, std::string_view text) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term), roff(text));
}

std::string opening(std::string_view page, std::string_view usage, const CommandInfo& info) {
  return fmt::format(
      ".\\\" Written by `./dev docs` from the descriptions in cli/.\n"
      ".TH {0} 1 \"\" \"memlog " MEMLOG_VERSION
      "\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n{0} \\- {1}\n.SH SYNOPSIS\n{2}\n.SH DESCRIPTION\n{3}\n",
      roff(page), roff(info.summary), roff(usage), roff(info.description));
}

std::string examples(const CommandInfo& info) {
  std::string text = ".SH EXAMPLES\n";
  for (const Example& example : info.examples)
    text += fmt::format(".TP\n{}\n.EX\n{}\n.EE\n", roff(example.purpose), roff(example.command));
  return text;
}

std::string command_man_page(const DeclaredCommand& command) {
  const CommandInfo& info = command.info;
  std::string page =
      opening("memlog-" + info.name, fmt::format("memlog {} [OPTIONS] {}", info.name, info.operands), info) +
      ".SH OPTIONS\n";
  for (const Option& option : command.options.all()) page += entry(option_synopsis(option), option_help(option));
  return page + examples(info) + ".SH SEE ALSO\n\\fBmemlog\\fR(1)\n";
}

std::string program_man_page(std::span<const DeclaredCommand> commands) {
  const CommandInfo info = program_info();
  std::string page = opening("memlog", "memlog " + info.operands, info) + ".SH COMMANDS\n";
  for (const DeclaredCommand& command : commands) {
    page += entry(command.info.name, fmt::format("{}; see memlog-{}(1)", command.info.summary, command.info.name));
  }
  page += ".SH OPTIONS\n" + entry("-h, --help", "Show the commands; after a command, its options") +
          entry("-V, --version", "Print the version");
  page += ".SH EXIT STATUS\n" + entry("0", "A report was made, whatever it found") +
          entry("1", "A rule of check failed") +
          entry("2", "Bad usage, input that cannot be used or judged, or output that cannot be written") +
          ".PP\nrecord exits with the status of its command.\n";
  page += ".SH ENVIRONMENT\n" + entry("MEMLOG_FORMAT", "The default for --format") +
          entry("NO_COLOR", "If set, no colour") + entry("COLUMNS", "The width that tables fit") +
          entry("TMPDIR", "Where a pipe is copied when a command must read it twice");
  return page + examples(info) +
         ".SH SEE ALSO\nThe manual, in share/doc/memlog, and the schemas, in share/memlog/proto.\n";
}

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
