// A command describes itself and its options once. The parser, --help, the man pages and the completions all read that.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/pattern.h"
#include "base/sizes.h"
#include "render/table.h"

namespace mlog {

struct Option {
  std::string name;        // "--step", or "FILE" for a positional argument.
  std::string value_name;  // Empty for a flag.
  std::string help;
  std::function<void(const std::string&)> store;  // Throws Error for a value that it cannot take.
  std::string alias{};                            // "-o".
  std::vector<std::string> choices{};
  bool repeatable = false;

  bool positional() const { return !name.starts_with('-'); }
  bool is_flag() const { return !positional() && value_name.empty(); }
  bool takes_path() const { return positional() || value_name == "FILE"; }
  // Its alias, if it has one, and its name.
  std::vector<std::string> spellings() const;
};

// A word that an option takes, and what it stands for.
template <typename Value>
struct Choice {
  std::string word;
  Value value;
};

template <typename Value>
using Choices = std::vector<Choice<Value>>;

template <typename Value>
std::vector<std::string> words_of(const Choices<Value>& choices) {
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const Choice<Value>& choice : choices) words.push_back(choice.word);
  return words;
}

// Both throw Error for text that is not what they read.
size_t find_word(const std::string& typed, const std::vector<std::string>& words);
Bytes size_from_text(std::string_view text);

template <typename Value>
Value choose(const std::string& typed, const Choices<Value>& choices) {
  return choices[find_word(typed, words_of(choices))].value;
}

// The options of one command, in the order of its help.
class Options {
 public:
  // The parser reads its file, and stores the entries in the other options.
  static constexpr std::string_view kConfig = "--config";

  Option& add(std::string name, std::string value_name, std::string help,
              std::function<void(const std::string&)> store);
  Option& flag(std::string name, bool& target, std::string help);
  Option& text(std::string name, std::string value_name, std::optional<std::string>& target, std::string help);
  Option& texts(std::string name, std::string value_name, std::vector<std::string>& target, std::string help);
  Option& pattern(std::string name, std::optional<Pattern>& target, std::string help);
  Option& size(std::string name, std::optional<Bytes>& target, std::string help);
  Option& number(std::string name, std::optional<size_t>& target, size_t least, std::string help);

  template <typename Value, typename Target>
  Option& choice(const std::string& name, const std::string& value_name, Target& target, const Choices<Value>& choices,
                 const std::string& help) {
    Option& option =
        add(name, value_name, help, [&target, choices](const std::string& typed) { target = choose(typed, choices); });
    option.choices = words_of(choices);
    return option;
  }

  const std::vector<Option>& all() const { return options_; }
  // Of those that are not positional, with their dashes.
  std::vector<std::string> names() const;

 private:
  std::vector<Option> options_;
};

constexpr int kExitOk = 0;
constexpr int kExitRuleFailed = 1;
constexpr int kExitUnusable = 2;

struct Example {
  std::string purpose;
  std::string command;
};

struct CommandInfo {
  std::string name;
  std::string operands;  // After the options in the usage line.
  std::string summary;
  std::string description;
  std::vector<Example> examples;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual CommandInfo info() const = 0;
  virtual void declare(Options& options) = 0;
  // Returns the exit status.
  virtual int run() = 0;
};

struct DeclaredCommand {
  explicit DeclaredCommand(std::unique_ptr<Command> made);

  std::unique_ptr<Command> command;
  CommandInfo info;
  Options options;  // They store their values in `command`.
};

std::vector<std::string> names_of(std::span<const DeclaredCommand> commands);

}  // namespace mlog
