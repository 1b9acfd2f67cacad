#include "manual/completions.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

constexpr std::string_view kOrigin = "# Written by ./dev docs from the descriptions in cli/.\n";
constexpr std::string_view kJobOperand = "COMMAND";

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
  if (!option.choices.empty()) action = fmt::format("({})", joined(option.choices, " "));
  return fmt::format(":{}:{}", zsh_text(option.value_name), action);
}

// Its operands are a command line of their own.
bool runs_a_job(const DeclaredCommand& command) {
  return std::ranges::count(command.options.all(), kJobOperand, &Option::name) > 0;
}

std::string zsh_specs(const Option& option) {
  const std::string_view repeat = option.repeatable ? "*" : "";
  if (option.name == kJobOperand) return " \\\n        '*::command:_normal'";
  if (option.positional()) return fmt::format(" \\\n        '{}:{}:_files'", repeat, option.name);
  std::string specs;
  for (std::string name : option.spellings()) {
    // To _arguments, this says that the value comes after an equals sign or as the next word.
    if (name.starts_with("--") && !option.is_flag()) name += '=';
    specs += fmt::format(" \\\n        '{}{}[{}]{}'", repeat, name, zsh_text(option.help), zsh_value(option));
  }
  return specs;
}

// The branches of a `case` on COMMAND:OPTION, for the options that take a value.
std::string bash_value_cases(const DeclaredCommand& command) {
  std::string cases;
  std::vector<std::string> paths;
  std::vector<std::string> free_text;
  for (const Option& option : command.options.all()) {
    if (option.positional() || option.is_flag()) continue;
    for (const std::string& spelling : option.spellings()) {
      const std::string pattern = fmt::format("{}:{}", command.info.name, spelling);
      if (!option.choices.empty()) {
        cases += fmt::format("    {}) _memlog_words \"{}\" ;;\n", pattern, joined(option.choices, " "));
      } else if (option.takes_path()) {
        paths.push_back(pattern);
      } else {
        free_text.push_back(pattern);
      }
    }
  }
  if (!paths.empty()) cases += fmt::format("    {}) _memlog_files ;;\n", joined(paths, " | "));
  if (!free_text.empty()) cases += fmt::format("    {}) ;;\n", joined(free_text, " | "));
  return cases;
}

std::string bash_options_case(const DeclaredCommand& command) {
  std::vector<std::string> spellings;
  for (const Option& option : command.options.all()) {
    if (option.positional()) continue;
    for (const std::string& spelling : option.spellings()) spellings.push_back(spelling);
  }
  return fmt::format("    {}:-*) _memlog_words \"{}\" ;;\n", command.info.name, joined(spellings, " "));
}

// A `case` pattern for the commands that run a job.
std::string job_runners(std::span<const DeclaredCommand> commands) {
  std::vector<std::string> names;
  for (const DeclaredCommand& command : commands) {
    if (runs_a_job(command)) names.push_back(command.info.name);
  }
  return joined(names, " | ");
}

// It does not need the bash-completion package, which a cluster may lack.
constexpr std::string_view kBashScript = R"bash(# shellcheck shell=bash
{origin}
# These complete $word. $kept goes before each answer.
_memlog_words() {{
  mapfile -t COMPREPLY < <(compgen -P "$kept" -W "$1" -- "$word")
}}

_memlog_files() {{
  if [[ -z $kept ]]; then
    compopt -o default
  else
    compopt -o filenames -o nospace
    mapfile -t COMPREPLY < <(compgen -P "$kept" -f -- "$word")
  fi
}}

_memlog_programs() {{
  compopt -o filenames
  mapfile -t COMPREPLY < <(compgen -c -- "$word")
}}

_memlog_after_separator() {{
  case $command in
    {job_runners}) if [[ ${{line#* -- }} != *" "* ]]; then _memlog_programs; else _memlog_files; fi ;;
    *) _memlog_files ;;
  esac
}}

_memlog_option_or_operand() {{
  case $command:$word in
{option_cases}    *) _memlog_files ;;
  esac
}}

_memlog() {{
  # COMP_WORDS is split at "=" or not, as COMP_WORDBREAKS says, so the line is split here. The dot is the cursor.
  local typed
  read -r -a typed <<<"${{COMP_LINE:0:COMP_POINT}}."
  local command=${{typed[1]}} previous=${{typed[-2]}} word=${{typed[-1]%.}} line=${{typed[*]}} kept=""
  if ((${{#typed[@]}} == 2)); then
    _memlog_words "{names} --help --version"
    return
  fi
  if [[ $line == *" -- "* ]]; then
    _memlog_after_separator
    return
  fi
  if [[ $word == --*=* ]]; then
    previous=${{word%%=*}}
    word=${{word#*=}}
    # $2 is what an answer replaces.
    if [[ $2 == "$previous="* ]]; then kept=$previous=; fi
  fi
  case $command:$previous in
{value_cases}    *) _memlog_option_or_operand ;;
  esac
}}
complete -F _memlog memlog
)bash";

constexpr std::string_view kZshScript = R"zsh(#compdef memlog
{origin}local separator=$words[(i)--]
if ((CURRENT == 2)); then
  local -a verbs=(
{names}    '--help:show the commands'
    '--version:print the version'
  )
  _describe command verbs
elif ((separator < CURRENT)); then
  case $words[2] in
    {job_runners})
      shift $separator words
      ((CURRENT -= separator))
      _normal
      ;;
    *) _files ;;
  esac
else
  shift words
  ((CURRENT--))
  case $words[1] in
{cases}  esac
fi
)zsh";

}  // namespace

std::string bash_completion(std::span<const DeclaredCommand> commands) {
  std::string option_cases;
  std::string value_cases;
  for (const DeclaredCommand& command : commands) {
    option_cases += bash_options_case(command);
    value_cases += bash_value_cases(command);
  }
  const std::string names = joined(names_of(commands), " ");
  return fmt::format(kBashScript, fmt::arg("origin", kOrigin), fmt::arg("names", names),
                     fmt::arg("job_runners", job_runners(commands)), fmt::arg("option_cases", option_cases),
                     fmt::arg("value_cases", value_cases));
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
  return fmt::format(kZshScript, fmt::arg("origin", kOrigin), fmt::arg("names", names),
                     fmt::arg("job_runners", job_runners(commands)), fmt::arg("cases", cases));
}

}  // namespace mlog
