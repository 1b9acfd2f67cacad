// A command describes itself once. The parser, --help, the man pages and the completions all read that.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/pattern.h"
#include "base/sizes.h"

namespace mlog {

constexpr int kExitOk = 0;
constexpr int kExitRuleFailed = 1;
constexpr int kExitUnusable = 2;

struct Option {
  std::string name;        // "--step", or "FILE" for a positional argument.
  std::string value_name;  // Empty for a flag.
  std::string help;
  std::function<void(const std::string&)> store;  // Throws Error for a value that it cannot take.
  std::string alias{};                            // "-o".
  std::vector<std::string> choices{};
  bool repeatable = false;

  bool positional() const { return !name.starts_with('-'); }
  bool takes_path() const { return positional() || value_name == "FILE"; }
};

size_t index_of_choice(const std::string& value, const std::vector<std::string>& choices);
Bytes size_from_text(std::string_view text);

class Options {
 public:
  // Read by CLI11 itself.
  static constexpr std::string_view kConfig = "--config";

  Option& add(std::string name, std::string value_name, std::string help,
              std::function<void(const std::string&)> store);
  Option& flag(std::string name, bool& target, std::string help);
  Option& text(std::string name, std::string value_name, std::optional<std::string>& target, std::string help);
  Option& texts(std::string name, std::string value_name, std::vector<std::string>& target, std::string help);
  Option& pattern(std::string name, std::optional<Pattern>& target, std::string help);
  Option& size(std::string name, std::optional<Bytes>& target, std::string help);
  Option& number(std::string name, std::optional<size_t>& target, size_t least, std::string help);

  // The choices are in the order of the enum's values.
  template <typename Enum, typename Target>
  Option& choice(const std::string& name, const std::string& value_name, Target& target,
                 const std::vector<std::string>& choices, const std::string& help) {
    Option& option = add(name, value_name, help, [&target, choices](const std::string& value) {
      target = static_cast<Enum>(index_of_choice(value, choices));
    });
    option.choices = choices;
    return option;
  }

  const std::vector<Option>& all() const { return options_; }

 private:
  std::vector<Option> options_;
};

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

}  // namespace mlog
