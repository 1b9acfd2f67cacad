// The only file that includes CLI11, which is slow to compile.
#include "parser.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <utility>

#include "base/error.h"
#include "config_file.h"
#include "spelling.h"

namespace mlog {
namespace {

// Gives CLI11 the entries of a TOML file, with a clear error for a key that is not an option.
class StrictToml final : public CLI::ConfigTOML {
 public:
  explicit StrictToml(const DeclaredCommand& command) : command_(command.info.name) {
    for (const std::string& name : command.options.names()) keys_.push_back(name.substr(2));
  }

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> entries;
    for (const auto& [key, values] : read_config(input, command_)) {
      if (key == "config" || std::ranges::count(keys_, key) == 0) {
        throw Error(
            "unknown key '{}' in the --config file.{} The keys are the options of `memlog {} --help`, without the "
            "dashes.",
            key, did_you_mean(key, keys_), command_);
      }
      if (values.empty()) continue;
      entries.emplace_back().name = key;
      entries.back().inputs = values;
    }
    return entries;
  }

 private:
  std::string command_;
  std::vector<std::string> keys_;
};

// CLI11 ends a subcommand at this word. To memlog it is a word like any other, so CLI11 gets one that no shell can
// pass.
constexpr std::string_view kEndOfSubcommand = "++";
constexpr std::string_view kStandIn{"\0++", 3};

std::string as_given(const std::string& word) {
  if (word == kStandIn) return std::string(kEndOfSubcommand);
  return word;
}

struct Setting {
  const Option* option;
  std::string value;
};

void store_settings(const std::vector<Setting>& settings) {
  for (const auto& [option, value] : settings) {
    try {
      option->store(value);
    } catch (const Error& error) {
      throw Error("{}: {}", option->name, error.what());
    }
  }
}

std::string names_for_cli11(const Option& option) { return fmt::to_string(fmt::join(option.spellings(), ",")); }

// Its values go to `settings`.
void add_own_option(CLI::App& subcommand, const Option& option, std::vector<Setting>& settings) {
  if (option.is_flag()) {
    subcommand.add_flag_callback(names_for_cli11(option), [&] { settings.push_back({&option, ""}); });
    return;
  }
  const CLI::callback_t keep = [&](const CLI::results_t& values) {
    for (const std::string& value : values) settings.push_back({&option, as_given(value)});
    return true;
  };
  CLI::Option* added = subcommand.add_option(names_for_cli11(option), keep);
  // One value each time, so that a file name after a rule is not taken for another rule.
  if (option.repeatable) added->take_all();
}

// Options may come before the command, as in `memlog --kernel steps leaks`. To tell a value from the command, the
// program has to know every command's options. It only holds their values until the command is found.
void add_leading_option(CLI::App& program, const Option& option) {
  if (program.get_option_no_throw(option.name) != nullptr) return;
  if (option.is_flag()) {
    program.add_flag(names_for_cli11(option));
  } else {
    program.add_option(names_for_cli11(option))->take_all();
  }
}

// Removes "--" and what follows it. Those are operands, exactly as typed.
std::vector<std::string> take_literal_operands(std::vector<std::string>& arguments) {
  const auto separator = std::ranges::find(arguments, "--");
  if (separator == arguments.end()) return {};
  std::vector<std::string> literal(separator + 1, arguments.end());
  arguments.erase(separator, arguments.end());
  return literal;
}

class CommandLine {
 public:
  explicit CommandLine(std::span<const DeclaredCommand> commands) {
    program_.allow_extras()->require_subcommand(0, 1);
    for (const DeclaredCommand& command : commands) {
      CLI::App* subcommand = program_.add_subcommand(command.info.name);
      subcommand->preparse_callback(
          [this, &command, subcommand](size_t /*remaining*/) { enter(command, *subcommand); });
      for (const Option& option : command.options.all()) {
        if (!option.positional()) add_leading_option(program_, option);
      }
    }
  }

  Invocation parse(std::vector<std::string> arguments, const std::vector<std::string>& literal) {
    std::ranges::reverse(arguments);
    try {
      program_.parse(arguments);
      if (command_ == nullptr) return {};
      store_options();
    } catch (const CLI::CallForHelp&) {
      return {command_, true};
    } catch (const CLI::ParseError& error) {
      if (command_ == nullptr) return {};
      throw Error("{}. {}", error.what(), see_help());
    }
    std::vector<std::string> operands = program_.remaining(true);
    std::ranges::transform(operands, operands.begin(), as_given);
    refuse_unknown_options(foreign_options_);
    refuse_unknown_options(operands);
    operands.insert(operands.end(), literal.begin(), literal.end());
    store_operands(operands);
    return {command_};
  }

 private:
  // Called when CLI11 meets the command's name.
  void enter(const DeclaredCommand& command, CLI::App& subcommand) {
    command_ = &command;
    subcommand_ = &subcommand;
    for (const Option& option : command.options.all()) {
      if (!option.positional()) add_own_option(subcommand, option, settings_);
    }
    for (const CLI::Option* leading : program_.get_options()) {
      if (leading->empty()) continue;
      CLI::Option* own = subcommand.get_option_no_throw(leading->get_name());
      if (own == nullptr) {
        foreign_options_.push_back(leading->get_name());
      } else {
        own->add_result(leading->results());
      }
    }
  }

  // The command line comes last, and so wins over a config file.
  void store_options() {
    const std::vector<Setting> typed = std::exchange(settings_, {});
    for (const Setting& setting : typed) {
      if (setting.option->name == Options::kConfig) read_config_file(setting.value);
    }
    store_settings(settings_);
    store_settings(typed);
  }

  void read_config_file(const std::string& path) {
    if (path.empty()) return;  // As from --config "$UNSET".
    std::ifstream input(path);
    if (!input || !CLI::ExistingFile(path).empty()) throw CLI::FileError::Missing(path);
    subcommand_->config_formatter(std::make_shared<StrictToml>(*command_))->parse_from_stream(input);
  }

  void refuse_unknown_options(const std::vector<std::string>& words) const {
    for (const std::string& word : words) {
      if (word.size() < 2 || !word.starts_with('-')) continue;
      const std::string name = word.substr(0, word.find('='));
      throw Error("{} has no option {}.{} {}", command_->info.name, name, did_you_mean(name, command_->options.names()),
                  see_help());
    }
  }

  void store_operands(const std::vector<std::string>& operands) const {
    auto operand = operands.begin();
    for (const Option& option : command_->options.all()) {
      if (!option.positional()) continue;
      while (operand != operands.end()) {
        option.store(*operand++);
        if (!option.repeatable) break;
      }
    }
    if (operand != operands.end()) throw Error("'{}' is one argument too many. {}", *operand, see_help());
  }

  std::string see_help() const { return fmt::format("See `memlog {} --help`.", command_->info.name); }

  CLI::App program_;
  CLI::App* subcommand_ = nullptr;
  const DeclaredCommand* command_ = nullptr;
  std::vector<Setting> settings_;
  std::vector<std::string> foreign_options_;  // Typed before the command, and not among its own.
};

}  // namespace

Invocation parse_arguments(std::span<const DeclaredCommand> commands, std::vector<std::string> arguments) {
  std::vector<std::string> literal = take_literal_operands(arguments);
  std::ranges::replace(arguments, kEndOfSubcommand, kStandIn);
  const Invocation found = CommandLine(commands).parse(arguments, literal);
  if (found.command != nullptr || found.wants_help || literal.empty()) return found;
  // The command is itself the first operand in `memlog -- summary LOG`.
  arguments.push_back(literal.front());
  literal.erase(literal.begin());
  return CommandLine(commands).parse(arguments, literal);
}

}  // namespace mlog
