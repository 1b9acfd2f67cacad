#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/sizes.h"

namespace mlog {

class Table;
using TablePtr = std::shared_ptr<const Table>;

// The kinds differ in how a person reads them. A plain integer is a position in some sequence.
struct Count {
  int64_t value;
};
struct Size {
  Bytes value;
};
struct SizeChange {
  Bytes value;
};
struct Share {
  double value;
};
// An id or an address. JSON has it as a string, since jq 1.6 rounds numbers above 2^53.
struct Id {
  std::string digits;
};
// Programs get the one and people the other, unless that would make two names in a table look the same.
struct Name {
  std::string exact;
  std::string brief;
};
struct Integers {
  std::vector<int64_t> values;
};

// std::monostate is "unknown".
using Value = std::variant<std::monostate, bool, int64_t, Count, Size, SizeChange, Share, Id, std::string, Name,
                           Integers, std::vector<std::string>, TablePtr>;

template <typename Kind, typename Content>
Value maybe(const std::optional<Content>& content) {
  if (!content) return {};
  return Kind{*content};
}

inline Value known_if(bool known, Value value) {
  if (!known) return {};
  return value;
}

inline Value unless_empty(const std::string& text) { return known_if(!text.empty(), text); }

inline Value unless_empty(const Name& name) { return known_if(!name.exact.empty(), name); }

template <typename Integer>
Value id_value(Integer id) {
  return Id{std::to_string(id)};
}

// Where 0 means that there is none.
template <typename Integer>
Value nonzero_id(Integer id) {
  return known_if(id != 0, id_value(id));
}

// With units and commas. Names come out printable.
std::string for_people(const Value& value);
// Bare numbers, for CSV.
std::string for_programs(const Value& value);
std::optional<int64_t> as_integer(const Value& value);
bool is_numeric(const Value& value);
// Unknown values come last. Amounts go from the largest, positions from the lowest, and text from A.
bool sorts_before(const Value& a, const Value& b);

}  // namespace mlog
