// The only file that includes CLI11, which is slow to compile.
#include "parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "config_file.h"

namespace mlog {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == b[i - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

std::vector<std::string> option_names(const Options& options, size_t dashes_to_drop) {
  std::vector<std::string> names;
  for (const Option& option : options.all()) {
    if (!option.positional()) names.push_back(option.name.substr(dashes_to_drop));
  }
  return names;
}

// Gives CLI11 the entries of a TOML file, with a clear error for a key that is not an option.
class StrictToml final : public CLI::ConfigTOML {
 public:
  StrictToml(std::string command, std::vector<std::string> keys)
      : command_(std::move(command)), keys_(std::move(keys)) {}

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::vector<CLI::ConfigItem> settings;
    for (const auto& [key, values] : read_config(input, command_)) {
      if (key == "config" || std::ranges::count(keys_, key) == 0) {
        throw Error(
            "unknown key '{}' in the --config file.{} The keys are the options of `memlog {} --help`, without the "
            "dashes.",
            key, suggest(key, keys_), command_);
      }
      if (values.empty()) continue;
      settings.emplace_back().name = key;
      settings.back().inputs = values;
    }
    return settings;
  }

 private:
  std::string command_;
  std::vector<std::string> keys_;
};

void declare(CLI::App& app, const Option& option) {
  const auto store = [&option](const std::string& value) {
    try {
      option.store(value);
    } catch (const Error& error) {
      throw Error("{}: {}", option.name, error.what());
    }
  };
  const std::string names = option.alias.empty() ? option.name : option.alias + "," + option.name;
  if (option.value_name.empty()) {
    app.add_flag_callback(names, [store] { store(""); });
    return;
  }
  CLI::Option* added = app.add_option(names, CLI::callback_t([store](const CLI::results_t& values) {
                                        std::ranges::for_each(values, store);
                                        return true;
                                      }));
  // One value each time, so that a file name after a rule is not taken for another rule.
  if (option.repeatable) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

}  // namespace

std::string suggest(std::string_view typed, const std::vector<std::string>& known) {
  const auto distance = [&](const std::string& name) {
    return name.starts_with(typed) ? 1 : edit_distance(typed, name);
  };
  const auto closest = std::ranges::min_element(known, {}, distance);
  return closest != known.end() && distance(*closest) <= 2 ? fmt::format(" Did you mean {}?", *closest) : "";
}

bool parse_arguments(const std::string& command, const Options& options, std::vector<std::string> arguments) {
  CLI::App app;
  app.allow_extras();
  // Everything after "--" is an operand, exactly as typed.
  const auto separator = std::ranges::find(arguments, "--");
  const std::vector<std::string> literal(separator == arguments.end() ? separator : separator + 1, arguments.end());
  arguments.erase(separator, arguments.end());
  for (const Option& option : options.all()) {
    if (option.name == Options::kConfig) {
      app.set_config(option.name);
      app.config_formatter(std::make_shared<StrictToml>(command, option_names(options, 2)));
    } else if (!option.positional()) {
      declare(app, option);
    }
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error("{}. See `memlog {} --help`.", error.what(), command);
  }

  std::vector<std::string> operands = app.remaining();
  for (const std::string& word : operands) {
    if (word.size() < 2 || !word.starts_with('-')) continue;
    const std::string_view name = std::string_view(word).substr(0, word.find('='));
    throw Error("{} has no option {}.{} See `memlog {} --help`.", command, name,
                suggest(name, option_names(options, 0)), command);
  }
  operands.insert(operands.end(), literal.begin(), literal.end());
  auto operand = operands.begin();
  for (const Option& option : options.all()) {
    for (bool wanted = option.positional(); wanted && operand != operands.end(); wanted = option.repeatable)
      option.store(*operand++);
  }
  if (operand != operands.end())
    throw Error("'{}' is one argument too many. See `memlog {} --help`.", *operand, command);
  return true;
}

}  // namespace mlog
