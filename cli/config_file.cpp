#include "config_file.h"

#include <toml++/toml.h>

#include "base/error.h"

namespace mlog {
namespace {

std::string as_typed(const std::string& key, const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* number = value.as_integer()) return std::to_string(number->get());
  if (const auto* flag = value.as_boolean()) return fmt::to_string(flag->get());
  throw Error("'{}' on line {} of the --config file must be a string, a whole number, true or false.", key,
              value.source().begin.line);
}

ConfigEntry entry_of(const std::string& key, const toml::node& value) {
  if (value.is_table()) throw Error("unknown key [{}] in the --config file. Put the options at its top level.", key);
  ConfigEntry entry{key, {}};
  if (const toml::array* items = value.as_array()) {
    for (const toml::node& item : *items) entry.values.push_back(as_typed(key, item));
  } else {
    entry.values.push_back(as_typed(key, value));
  }
  return entry;
}

}  // namespace

std::vector<ConfigEntry> read_config(std::istream& input, const std::string& section) {
  toml::table document;
  try {
    document = toml::parse(std::string(std::istreambuf_iterator<char>(input), {}));
  } catch (const toml::parse_error& error) {
    throw Error(
        "line {} of the --config file is not TOML ({}). Put sizes in \"double\" quotes, and patterns in 'single' ones.",
        error.source().begin.line, error.description());
  }
  std::vector<ConfigEntry> entries;
  for (const auto& [key, value] : document) {
    if (key.str() != section || !value.is_table()) {
      entries.push_back(entry_of(std::string(key.str()), value));
      continue;
    }
    for (const auto& [inner_key, inner_value] : *value.as_table())
      entries.push_back(entry_of(std::string(inner_key.str()), inner_value));
  }
  return entries;
}

}  // namespace mlog
