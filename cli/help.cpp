#include "help.h"

#include <fmt/format.h>

#include "base/text.h"
#include "commands/commands.h"
#include "render/terminal.h"

namespace mlog {
namespace {

constexpr size_t kWidth = 100;

std::string entry(std::string_view term, size_t term_width, std::string_view text) {
  const std::string indent(term_width + 4, ' ');
  std::string wrapped = wrap(text, kWidth - indent.size());
  std::string result =
      term.size() > term_width ? fmt::format("  {}\n{}", term, indent) : fmt::format("  {:{}}  ", term, term_width);
  for (const char c : wrapped) result.append(1, c).append(c == '\n' ? indent : "");
  return result + "\n";
}

std::string examples_of(const CommandInfo& info) {
  std::string text = "\nExamples:\n";
  for (const Example& example : info.examples) text += fmt::format("  # {}\n  {}\n", example.purpose, example.command);
  return text;
}

}  // namespace

CommandInfo program_info() {
  return {
      "memlog",
      "COMMAND [OPTIONS] [FILE]",
      "find the peaks, leaks and out-of-memory causes in TensorFlow's memory logs",
      "memlog reads TensorFlow's stderr, record streams, allocator dumps and profiles, plain or compressed with "
      "gzip or zstd. It matches allocations to frees, and says where the memory went.",
      {{"Record a job, then see what happened", "memlog record -o run.pb -- python train.py && memlog summary run.pb"},
       {"Explain a crash from the log you already have", "memlog oom crash.log"},
       {"See what one step left behind", "memlog leaks --step 42 < run.pb"},
       {"Get a figure for a script", "memlog steps train.log.gz --json | jq '[.steps[].peak_bytes] | max'"}}};
}

std::string program_help() {
  const CommandInfo program = program_info();
  std::string text =
      fmt::format("Usage: memlog {}\n\n{}\n\nCommands:\n", program.operands, wrap(program.description, kWidth));
  for (const auto& command : all_commands()) text += entry(command->info().name, 8, command->info().summary);
  return text + examples_of(program) +
         "\n`memlog COMMAND --help` lists a command's options; `memlog --version` prints the version.\n";
}

std::string option_synopsis(const Option& option) {
  if (option.positional()) return option.name;
  return (option.alias.empty() ? "" : option.alias + ", ") + option.name +
         (option.value_name.empty() ? "" : " " + option.value_name);
}

std::string option_help(const Option& option) {
  return option.choices.empty() ? option.help : fmt::format("{}: {}", option.help, join(option.choices, ", "));
}

std::string command_help(const CommandInfo& info, const Options& options) {
  constexpr size_t kTermWidth = 24;
  std::string text = fmt::format("Usage: memlog {} [OPTIONS] {}\n\n{}\n\nOptions:\n", info.name, info.operands,
                                 wrap(info.description, kWidth));
  for (const Option& option : options.all()) text += entry(option_synopsis(option), kTermWidth, option_help(option));
  return text + entry("-h, --help", kTermWidth, "Show this help") + examples_of(info);
}

}  // namespace mlog
