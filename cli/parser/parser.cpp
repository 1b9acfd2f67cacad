// CLI11 matches options to their values, counts them, and lets the command line win over a config file. The rest is
// ours, because CLI11 2.1 does it otherwise:
// - Its validators and groups say only "xml not in {table,json}" or "--a excludes --b", and its sizes refuse 1.5g.
// - A subcommand ends at the word "++", and never reads the file that `set_config` gives it.
// - Its TOML reader takes an array of several lines for "[", and drops a key that follows a byte order mark.
// - It splits an operand such as "[a,b]" in two, which would change a job's arguments.
#include "parser/parser.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/sizes.h"
#include "base/text.h"

namespace mlog {
namespace {

using Words = std::vector<std::string>;

// Two swapped letters count as two. With more, a short name is near to most others.
constexpr size_t kMostTypos = 2;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      size_t replaced = diagonal;
      if (letter != b[i - 1]) ++replaced;
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, replaced}));
    }
  }
  return row.back();
}

size_t count_typos(std::string_view typed, std::string_view name) {
  if (name.starts_with(typed)) return 1;
  return edit_distance(typed, name);
}

// " Did you mean X?" for the closest of `known`, if one is close.
std::string did_you_mean(std::string_view typed, const Words& known) {
  const auto typos = [&](const std::string& name) { return count_typos(typed, name); };
  const auto closest = std::ranges::min_element(known, {}, typos);
  if (closest == known.end() || typos(*closest) > kMostTypos) return "";
  return fmt::format(" Did you mean {}?", *closest);
}

std::string as_typed(const std::string& key, const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  if (const auto* flag = value.as_boolean()) return fmt::format("{}", flag->get());
  throw Error("'{}' on line {} of the --config file must be a string, a whole number, true or false.", key,
              value.source().begin.line);
}

std::string read_config(std::istream& input) {
  constexpr Bytes kLargestConfig = 256 * kKiB;
  // Each dot of a key nests a table, and toml++ walks those by recursion.
  constexpr int64_t kMostDots = 5000;
  std::string text(kLargestConfig + 1, '\0');
  text.resize(static_cast<size_t>(input.read(text.data(), std::ssize(text)).gcount()));
  if (std::ssize(text) > kLargestConfig || std::ranges::count(text, '.') > kMostDots) {
    throw Error("the --config file has more than {} or {}. It should have a line for each option: check its name.",
                format_size(kLargestConfig), count_of(kMostDots, "dot"));
  }
  return text;
}

// Gives CLI11 the keys at the top of a TOML file, and those in a table that is named after the command.
class ConfigReader final : public CLI::ConfigTOML {
 public:
  explicit ConfigReader(const DeclaredCommand& command) : command_(command.info.name) {
    for (const std::string& name : command.options.names()) keys_.push_back(name.substr(2));
  }

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    toml::table document;
    try {
      document = toml::parse(read_config(input));
    } catch (const toml::parse_error& error) {
      throw Error(
          "line {} of the --config file is not TOML ({}). Put sizes in \"double\" quotes, and patterns in 'single' "
          "ones.",
          error.source().begin.line, error.description());
    }
    std::vector<CLI::ConfigItem> entries;
    for (const auto& [key, value] : document) {
      if (key.str() != command_ || !value.is_table()) {
        add(std::string(key.str()), value, entries);
        continue;
      }
      for (const auto& [inner_key, inner_value] : *value.as_table())
        add(std::string(inner_key.str()), inner_value, entries);
    }
    return entries;
  }

 private:
  void add(const std::string& key, const toml::node& value, std::vector<CLI::ConfigItem>& entries) const {
    if (value.is_table()) throw Error("unknown key [{}] in the --config file. Put the options at its top level.", key);
    Words values;
    if (const toml::array* array = value.as_array()) {
      for (const toml::node& each : *array) values.push_back(as_typed(key, each));
    } else {
      values.push_back(as_typed(key, value));
    }
    if (key == "config" || std::ranges::count(keys_, key) == 0) {
      throw Error(
          "unknown key '{}' in the --config file.{} The keys are the options of `memlog {} --help`, without the "
          "dashes.",
          key, did_you_mean(key, keys_), command_);
    }
    if (values.empty()) return;
    entries.emplace_back().name = key;
    entries.back().inputs = values;
  }

  std::string command_;
  Words keys_;
};

// For the words of one command, without its name.
class OptionParser {
 public:
  explicit OptionParser(const DeclaredCommand& command) : command_(command) {
    cli11_.allow_extras();
    for (const Option& option : command.options.all()) {
      if (!option.positional()) add(option);
    }
  }

  // `literal` are operands, exactly as typed. Returns false, and stores nothing, if the words ask for help.
  bool parse(Words words, const Words& literal) {
    std::ranges::reverse(words);
    try {
      cli11_.parse(words);
      store_options();
    } catch (const CLI::CallForHelp&) {
      return false;
    } catch (const CLI::ParseError& error) {
      throw Error("{}. {}", error.what(), see_help());
    }
    Words operands = cli11_.remaining();
    refuse_unknown_options(operands);
    operands.insert(operands.end(), literal.begin(), literal.end());
    store_operands(operands);
    return true;
  }

 private:
  struct Setting {
    const Option* option;
    std::string value;
  };

  void add(const Option& option) {
    const std::string names = joined(option.spellings(), ",");
    if (option.is_flag()) {
      cli11_.add_flag_callback(names, [this, &option] { settings_.push_back({&option, ""}); });
      return;
    }
    const CLI::callback_t keep = [this, &option](const Words& values) {
      for (const std::string& value : values) settings_.push_back({&option, value});
      return true;
    };
    CLI::Option* added = cli11_.add_option(names, keep);
    // One value each time, so that a file name after a rule is not taken for another rule.
    if (option.repeatable) added->take_all();
  }

  // What was typed is stored last, so that --format wins over a config file's `json` too.
  void store_options() {
    const std::vector<Setting> typed = std::exchange(settings_, {});
    for (const Setting& setting : typed) {
      if (setting.option->name == Options::kConfig) read_config_file(setting.value);
    }
    settings_.insert(settings_.end(), typed.begin(), typed.end());
    for (const auto& [option, value] : settings_) {
      try {
        option->store(value);
      } catch (const Error& error) {
        throw Error("{}: {}", option->name, error.what());
      }
    }
  }

  void read_config_file(const std::string& path) {
    if (path.empty()) return;  // As from --config "$UNSET".
    std::ifstream input(path);
    if (!input || !CLI::ExistingFile(path).empty()) throw CLI::FileError::Missing(path);
    cli11_.config_formatter(std::make_shared<ConfigReader>(command_))->parse_from_stream(input);
  }

  void refuse_unknown_options(const Words& words) const {
    for (const std::string& word : words) {
      if (word.size() < 2 || !word.starts_with('-')) continue;
      const std::string name = word.substr(0, word.find('='));
      throw Error("{} has no option {}.{} {}", command_.info.name, name, did_you_mean(name, command_.options.names()),
                  see_help());
    }
  }

  void store_operands(const Words& operands) const {
    auto operand = operands.begin();
    for (const Option& option : command_.options.all()) {
      if (!option.positional()) continue;
      while (operand != operands.end()) {
        option.store(*operand++);
        if (!option.repeatable) break;
      }
    }
    if (operand != operands.end()) throw Error("'{}' is one argument too many. {}", *operand, see_help());
  }

  std::string see_help() const { return fmt::format("See `memlog {} --help`.", command_.info.name); }

  const DeclaredCommand& command_;
  CLI::App cli11_;
  std::vector<Setting> settings_;
};

bool takes_value(std::span<const DeclaredCommand> commands, const std::string& word) {
  for (const DeclaredCommand& command : commands) {
    for (const Option& option : command.options.all()) {
      if (!option.positional() && std::ranges::count(option.spellings(), word) > 0) return !option.is_flag();
    }
  }
  return false;
}

// Removes the command's name from the words. Null if there is none. Options may come before it, and their values may
// look like one, as in `memlog --kernel steps leaks`.
const DeclaredCommand* take_command(std::span<const DeclaredCommand> commands, Words& words) {
  bool is_value = false;
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (std::exchange(is_value, false)) continue;
    for (const DeclaredCommand& command : commands) {
      if (command.info.name != *word) continue;
      words.erase(word);
      return &command;
    }
    is_value = takes_value(commands, *word);
  }
  return nullptr;
}

[[noreturn]] void refuse_as_command(const std::string& word, const Words& names) {
  std::string hint = did_you_mean(word, names);
  std::error_code ignored;
  if (std::filesystem::exists(word, ignored)) hint = fmt::format(" Try `memlog summary {}`.", word);
  throw Error("'{}' is not a command.{} The commands are {}.", word, hint, joined(names, ", "));
}

// For arguments in which no command was found.
[[noreturn]] void refuse_arguments(const Words& arguments, const Words& names) {
  const auto name = std::ranges::find_first_of(arguments, names);
  if (name == arguments.end() || !std::prev(name)->starts_with('-')) refuse_as_command(arguments[0], names);
  throw Error("no command given: '{}' was taken as the value of {}. Put the command first.", *name, *std::prev(name));
}

}  // namespace

Invocation parse_arguments(std::span<const DeclaredCommand> commands, std::vector<std::string> arguments) {
  const Words names = names_of(commands);
  std::string& first = arguments.front();
  if (first == "help") first = "--help";
  if (!first.starts_with('-') && std::ranges::count(names, first) == 0) refuse_as_command(first, names);

  const auto separator = std::ranges::find(arguments, "--");
  Words words(arguments.begin(), separator);
  Words literal(separator == arguments.end() ? separator : separator + 1, arguments.end());
  const DeclaredCommand* command = take_command(commands, words);
  const auto wants_help = [&] { return std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0; };
  // The command is itself the first operand in `memlog -- summary LOG`.
  if (command == nullptr && !wants_help() && !literal.empty()) {
    words.push_back(literal.front());
    literal.erase(literal.begin());
    command = take_command(commands, words);
  }
  if (command == nullptr && wants_help()) return {.wants_help = true};
  if (command == nullptr) refuse_arguments(arguments, names);
  return {command, !OptionParser(*command).parse(words, literal)};
}

}  // namespace mlog
