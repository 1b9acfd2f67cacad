#include "help.h"

#include <fmt/format.h>

#include "base/text.h"
#include "render/terminal.h"

namespace mlog {
namespace {

constexpr size_t kHelpWidth = 100;

std::string help_entry(std::string_view term, size_t term_width, std::string_view text) {
  const std::string indent(term_width + 4, ' ');
  std::string entry = fmt::format("  {:{}}  ", term, term_width);
  if (term.size() > term_width) entry = fmt::format("  {}\n{}", term, indent);
  for (const char c : wrap(text, kHelpWidth - indent.size())) {
    entry += c;
    if (c == '\n') entry += indent;
  }
  return entry + "\n";
}

std::string examples_of(const CommandInfo& info) {
  std::string text = "\nExamples:\n";
  for (const Example& example : info.examples) text += fmt::format("  # {}\n  {}\n", example.purpose, example.command);
  return text;
}

}  // namespace

CommandInfo program_info() {
  return {"memlog",
          "COMMAND [OPTIONS] [FILE]",
          "find the peaks, leaks and out-of-memory causes of TensorFlow and JAX jobs",
          "memlog records a job, or reads its stderr, record streams, allocator dumps and profiles, plain or "
          "compressed with gzip or zstd. It matches allocations to frees, and says where the memory went.",
          {{"Record a job, then see what happened", "memlog record -- python train.py && memlog summary"},
           {"Explain a crash from the log you already have", "memlog oom crash.log"},
           {"See what one step left behind", "memlog leaks --step 42 < run.pb"},
           {"Get a figure for a script", "memlog summary train.log.gz --json | jq '.allocators[0].peak_bytes'"}}};
}

std::string program_help(std::span<const DeclaredCommand> commands) {
  constexpr size_t kNameWidth = 8;
  const CommandInfo program = program_info();
  std::string text =
      fmt::format("Usage: memlog {}\n\n{}\n\nCommands:\n", program.operands, wrap(program.description, kHelpWidth));
  for (const DeclaredCommand& command : commands)
    text += help_entry(command.info.name, kNameWidth, command.info.summary);
  return text + examples_of(program) +
         "\n`memlog COMMAND --help` lists a command's options; `memlog --version` prints the version.\n";
}

std::string option_synopsis(const Option& option) {
  std::string synopsis = joined(option.spellings(), ", ");
  if (!option.value_name.empty()) synopsis += " " + option.value_name;
  return synopsis;
}

std::string option_help(const Option& option) {
  if (option.choices.empty()) return option.help;
  return fmt::format("{}: {}", option.help, joined(option.choices, ", "));
}

std::string command_help(const DeclaredCommand& command) {
  constexpr size_t kTermWidth = 24;
  const CommandInfo& info = command.info;
  std::string text = fmt::format("Usage: memlog {} [OPTIONS] {}\n\n{}\n\nOptions:\n", info.name, info.operands,
                                 wrap(info.description, kHelpWidth));
  for (const Option& option : command.options.all()) {
    text += help_entry(option_synopsis(option), kTermWidth, option_help(option));
  }
  return text + help_entry("-h, --help", kTermWidth, "Show this help") + examples_of(info);
}

}  // namespace mlog
