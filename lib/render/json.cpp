#include "render/json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/unicode.h"

namespace mlog {
namespace {

void write_json_value(const Value& value, size_t depth, Output& output);

void begin_line(bool after_comma, size_t depth, Output& output) {
  if (after_comma) output << ",";
  output << "\n" << std::string(2 * depth, ' ');
}

// NOLINTNEXTLINE(misc-no-recursion): tables nest only as deep as a view nests them.
void write_json_field(std::string_view key, const Value& value, bool after_comma, size_t depth, Output& output) {
  begin_line(after_comma, depth, output);
  output << json_string(key) << ": ";
  write_json_value(value, depth, output);
}

// A row with a list in it takes a line a field; any other takes one line.
// NOLINTNEXTLINE(misc-no-recursion)
void write_json_row(std::span<const ColumnInfo> columns, std::span<const Value> row, size_t depth, Output& output) {
  if (std::ranges::none_of(row, [](const Value& value) { return std::holds_alternative<TablePtr>(value); })) {
    output << json_row(columns, row);
    return;
  }
  output << "{";
  bool after_comma = false;
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    write_json_field(columns[column].key, row[column], after_comma, depth + 1, output);
    after_comma = true;
  }
  begin_line(false, depth, output);
  output << "}";
}

// NOLINTNEXTLINE(misc-no-recursion)
void write_json_value(const Value& value, size_t depth, Output& output) {
  const auto* nested = std::get_if<TablePtr>(&value);
  if (nested == nullptr) {
    output << json_scalar(value);
    return;
  }
  const Table& table = **nested;
  if (table.is_object()) return write_json_row(table.columns(), table.cells_for_programs(0), depth, output);
  output << "[";
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    begin_line(row > 0, depth + 1, output);
    write_json_row(table.columns(), table.cells_for_programs(row), depth + 1, output);
  }
  if (table.rows_for_programs() > 0) begin_line(false, depth, output);
  output << "]";
}

}  // namespace

std::string json_string(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return is_printable_ascii(c) && c != '"' && c != '\\' && c != '<'; })) {
    return std::string("\"").append(text).append("\"");
  }
  std::string quoted;
  for (const char c : nlohmann::json(valid_utf8(text)).dump(-1, ' ', true)) {
    if (c == '<') {
      quoted += "\\u003c";
    } else {
      quoted += c;
    }
  }
  return quoted;
}

std::string json_scalar(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "null";
  if (const auto* text = std::get_if<std::string>(&value)) return json_string(*text);
  if (const auto* name = std::get_if<Name>(&value)) return json_string(name->exact);
  if (const auto* id = std::get_if<Id>(&value)) return json_string(id->digits);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    std::vector<std::string> items;
    std::ranges::transform(*list, std::back_inserter(items), json_string);
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  return for_programs(value);
}

std::string json_row(std::span<const ColumnInfo> columns, std::span<const Value> row) {
  std::string text = "{";
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    if (text.size() > 1) text += ", ";
    text.append("\"").append(columns[column].key).append("\": ").append(json_scalar(row[column]));
  }
  text += "}";
  return text;
}

void write_json_opening(const Fields& fields, Output& output) {
  output << "{";
  bool after_comma = false;
  for (const auto& [key, value] : fields) {
    write_json_field(key, value, after_comma, 1, output);
    after_comma = true;
  }
}

void write_json(const Fields& fields, Output& output) {
  write_json_opening(fields, output);
  output << "\n}\n";
}

}  // namespace mlog
