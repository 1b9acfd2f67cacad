#include <fmt/ranges.h>

#include "base/text.h"
#include "manual/manual.h"

namespace mlog {
namespace {

constexpr std::string_view kOrigin = "# Written by ./dev docs from the descriptions in cli/.\n";

// For use inside single quotes and an _arguments description.
std::string zsh_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '\'') escaped += "'\\'";
    if (is_one_of(c, "[]:$")) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// What _arguments offers for an option's value.
std::string zsh_value(const Option& option) {
  if (option.value_name.empty()) return "";
  std::string action = " ";
  if (option.takes_path()) action = "_files";
  if (!option.choices.empty()) action = fmt::format("({})", fmt::join(option.choices, " "));
  return fmt::format(":{}:{}", zsh_text(option.value_name), action);
}

std::string zsh_specs(const Option& option) {
  const std::string_view repeat = option.repeatable ? "*" : "";
  if (option.name == "COMMAND") return " \\\n        '*::command:_normal'";
  if (option.positional()) return fmt::format(" \\\n        '{}:{}:_files'", repeat, option.name);
  std::string specs;
  for (const std::string& name : option.spellings()) {
    specs += fmt::format(" \\\n        '{}{}[{}]{}'", repeat, name, zsh_text(option.help), zsh_value(option));
  }
  return specs;
}

}  // namespace

std::string bash_completion(std::span<const DeclaredCommand> commands) {
  std::vector<std::string> names;
  std::string cases;
  for (const DeclaredCommand& command : commands) {
    const std::string& name = names.emplace_back(command.info.name);
    std::vector<std::string> options;
    for (const Option& option : command.options.all()) {
      if (option.positional()) continue;
      for (const std::string& spelling : option.spellings()) options.push_back(spelling);
      if (!option.choices.empty())
        cases += fmt::format("    {}:{}:*) words=\"{}\" ;;\n", name, option.name, fmt::join(option.choices, " "));
    }
    cases += fmt::format("    {}:*:-*) words=\"{}\" ;;\n", name, fmt::join(options, " "));
  }
  return fmt::format(R"bash(# shellcheck shell=bash
{}_memlog() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=""
  case ${{COMP_WORDS[1]}}:${{COMP_WORDS[COMP_CWORD - 1]}}:$word in
{}  esac
  if ((COMP_CWORD == 1)); then words="{} --help --version"; fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _memlog memlog
)bash",
                     kOrigin, cases, fmt::join(names, " "));
}

std::string zsh_completion(std::span<const DeclaredCommand> commands) {
  std::string names;
  std::string cases;
  for (const DeclaredCommand& command : commands) {
    names += fmt::format("    '{}:{}'\n", command.info.name, zsh_text(command.info.summary));
    cases += fmt::format("    {})\n      _arguments -S", command.info.name);
    for (const Option& option : command.options.all()) cases += zsh_specs(option);
    cases += "\n      ;;\n";
  }
  return fmt::format(R"zsh(#compdef memlog
{}if ((CURRENT == 2)); then
  local -a verbs=(
{}    '--help:show the commands'
    '--version:print the version'
  )
  _describe command verbs
else
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
fi
)zsh",
                     kOrigin, names, cases);
}

}  // namespace mlog
