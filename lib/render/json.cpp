#include "render/json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace mlog {
namespace {

constexpr int64_t kSchemaVersion = 1;

void write_value(const Value& value, size_t depth, Output& output);

void write_key(std::string_view key, bool first, size_t depth, Output& output) {
  output << (first ? "\n" : ",\n") << std::string(2 * depth, ' ') << json_string(key) << ": ";
}

// A row with a list in it takes a line a field; any other takes one line.
// NOLINTNEXTLINE(misc-no-recursion): tables nest only as deep as a view nests them.
void write_row(const Table& table, std::span<const Value> row, size_t depth, Output& output) {
  if (std::ranges::none_of(row, [](const Value& value) { return std::holds_alternative<TablePtr>(value); })) {
    output << json_row(table.columns(), row);
    return;
  }
  output << "{";
  bool first = true;
  for (size_t column = 0; column < row.size(); ++column) {
    if (table.columns()[column].key.empty()) continue;
    write_key(table.columns()[column].key, std::exchange(first, false), depth + 1, output);
    write_value(row[column], depth + 1, output);
  }
  output << "\n" << std::string(2 * depth, ' ') << "}";
}

// NOLINTNEXTLINE(misc-no-recursion)
void write_value(const Value& value, size_t depth, Output& output) {
  const auto* nested = std::get_if<TablePtr>(&value);
  if (nested == nullptr) {
    output << json_scalar(value);
    return;
  }
  const Table& table = **nested;
  const std::string indent(2 * depth, ' ');
  std::vector<Value> cells(table.columns().size());
  output << "[";
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    for (size_t column = 0; column < cells.size(); ++column) {
      if (!table.columns()[column].key.empty()) cells[column] = table.cell(row, column);
    }
    output << (row == 0 ? "\n  " : ",\n  ") << indent;
    write_row(table, cells, depth + 1, output);
  }
  if (table.rows_for_programs() > 0) output << "\n" << indent;
  output << "]";
}

}  // namespace

std::string json_string(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '<'; })) {
    return std::string("\"").append(text).append("\"");
  }
  std::string quoted;
  for (const char c : nlohmann::json(valid_utf8(text)).dump(-1, ' ', true))
    quoted += c == '<' ? "\\u003c" : std::string(1, c);
  return quoted;
}

std::string json_scalar(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "null";
  if (const auto* text = std::get_if<std::string>(&value)) return json_string(*text);
  if (const auto* id = std::get_if<Id>(&value)) return json_string(id->digits);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    std::vector<std::string> items;
    std::ranges::transform(*list, std::back_inserter(items), json_string);
    return "[" + join(items, ", ") + "]";
  }
  return for_programs(value);
}

std::string json_row(std::span<const ColumnInfo> columns, std::span<const Value> row) {
  std::string text = "{";
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    text.append(text.size() > 1 ? ", \"" : "\"")
        .append(columns[column].key)
        .append("\": ")
        .append(json_scalar(row[column]));
  }
  return text += "}";
}

TablePtr warnings_table(std::vector<FileWarning> warnings) {
  static constexpr std::array kSeverities{"untrusted", "incomplete", "caution", "note"};
  using Row = FileWarning;
  return make_table<Row>(
      std::move(warnings),
      {{"code", "", [](const Row& row) { return std::string(row.warning.code()); }},
       {"severity", "",
        [](const Row& row) { return std::string(kSeverities.at(static_cast<size_t>(row.warning.severity()))); }},
       {"count", "", [](const Row& row) { return Count{row.warning.count}; }},
       {"allocator", "", [](const Row& row) { return maybe<std::string>(row.warning.allocator); }},
       {"message", "",
        [](const Row& row) { return (row.file.empty() ? "" : row.file + ": ") + row.warning.message(); }}});
}

void write_json_opening(const Document& document, Output& output) {
  output << "{";
  write_key("schema_version", true, 1, output);
  write_value(kSchemaVersion, 1, output);
  for (const auto& [key, value] : document.fields) {
    write_key(key, false, 1, output);
    write_value(value, 1, output);
  }
  write_key("warnings", false, 1, output);
  write_value(warnings_table(document.warnings), 1, output);
}

void write_json(const Document& document, Output& output) {
  write_json_opening(document, output);
  output << "\n}\n";
}

}  // namespace mlog
