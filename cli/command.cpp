#include "command.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace mlog {

std::vector<std::string> Option::spellings() const {
  if (alias.empty()) return {name};
  return {alias, name};
}

Option& Options::add(std::string name, std::string value_name, std::string help,
                     std::function<void(const std::string&)> store) {
  return options_.emplace_back(Option{std::move(name), std::move(value_name), std::move(help), std::move(store)});
}

Option& Options::flag(std::string name, bool& target, std::string help) {
  return add(std::move(name), "", std::move(help), [&target](const std::string& /*value*/) { target = true; });
}

Option& Options::text(std::string name, std::string value_name, std::optional<std::string>& target, std::string help) {
  return add(std::move(name), std::move(value_name), std::move(help),
             [&target](const std::string& value) { target = value; });
}

Option& Options::texts(std::string name, std::string value_name, std::vector<std::string>& target, std::string help) {
  Option& option = add(std::move(name), std::move(value_name), std::move(help),
                       [&target](const std::string& value) { target.push_back(value); });
  option.repeatable = true;
  return option;
}

Option& Options::pattern(std::string name, std::optional<Pattern>& target, std::string help) {
  return add(std::move(name), "REGEX", std::move(help), [&target](const std::string& value) { target.emplace(value); });
}

Option& Options::size(std::string name, std::optional<Bytes>& target, std::string help) {
  return add(std::move(name), "SIZE", std::move(help),
             [&target](const std::string& value) { target = size_from_text(value); });
}

Option& Options::number(std::string name, std::optional<size_t>& target, size_t least, std::string help) {
  return add(std::move(name), "N", std::move(help), [&target, least](const std::string& value) {
    target = parse_integer<uint32_t>(value);
    if (!target || *target < least) throw Error("'{}' is not a whole number of {} or more.", value, least);
  });
}

std::vector<std::string> Options::names() const {
  std::vector<std::string> names;
  for (const Option& option : options_) {
    if (!option.positional()) names.push_back(option.name);
  }
  return names;
}

size_t find_word(const std::string& typed, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, lowercase(typed));
  if (found == words.end()) throw Error("'{}' is not one of {}.", typed, joined(words, ", "));
  return static_cast<size_t>(found - words.begin());
}

Bytes size_from_text(std::string_view text) {
  const std::optional<Bytes> size = parse_size(text);
  if (!size) throw Error("'{}' is not a size. Write it like 8GiB, '512 MB', 1.5g or 4096.", text);
  return *size;
}

DeclaredCommand::DeclaredCommand(std::unique_ptr<Command> made) : command(std::move(made)), info(command->info()) {
  command->declare(options);
}

std::vector<std::string> names_of(std::span<const DeclaredCommand> commands) {
  std::vector<std::string> names;
  for (const DeclaredCommand& command : commands) names.push_back(command.info.name);
  return names;
}

}  // namespace mlog
