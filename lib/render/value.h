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

// The kinds differ in how a person reads them. A plain integer is a number such as a step's.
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
struct Integers {
  std::vector<int64_t> values;
};
using Shape = Integers;

// std::monostate is "unknown".
using Value = std::variant<std::monostate, bool, int64_t, Count, Size, SizeChange, Share, Id, std::string, Shape,
                           std::vector<std::string>, TablePtr>;

template <typename Kind, typename Content>
Value maybe(const std::optional<Content>& content) {
  return content ? Value(Kind{*content}) : Value();
}

template <typename Integer>
Value id_value(const std::optional<Integer>& id) {
  return id ? Value(Id{std::to_string(*id)}) : Value();
}

// With units and commas. Names come out printable.
std::string for_people(const Value& value);
// Bare numbers, for CSV.
std::string for_programs(const Value& value);
std::optional<int64_t> as_integer(const Value& value);
bool is_numeric(const Value& value);
// Unknown values come last; then numbers from the largest, and text from A.
bool sorts_before(const Value& a, const Value& b);

}  // namespace mlog
