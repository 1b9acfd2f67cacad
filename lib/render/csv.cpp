#include "render/csv.h"

#include "base/text.h"

namespace mlog {
namespace {

std::string csv_field(const Value& value) {
  std::string text = for_programs(value);
  // A spreadsheet would run a name that begins like a formula.
  const std::string_view start = trim(text).substr(0, 1);
  if (!is_numeric(value) && !std::holds_alternative<Id>(value) && !start.empty() && contains("=+-@", start))
    text.insert(0, "'");
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + "\"";
}

}  // namespace

void write_csv_row(std::span<const ColumnInfo> columns, std::span<const Value> row, Output& output) {
  bool first = true;
  for (size_t column = 0; column < row.size(); ++column) {
    if (!columns[column].key.empty()) output << (std::exchange(first, false) ? "" : ",") << csv_field(row[column]);
  }
  output << "\n";
}

void write_csv_header(std::span<const ColumnInfo> columns, Output& output) {
  std::vector<Value> keys;
  for (const ColumnInfo& column : columns) keys.emplace_back(column.key);
  write_csv_row(columns, keys, output);
}

void write_csv(const Table& table, Output& output) {
  write_csv_header(table.columns(), output);
  std::vector<Value> cells(table.columns().size());
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    for (size_t column = 0; column < cells.size(); ++column) cells[column] = table.cell(row, column);
    write_csv_row(table.columns(), cells, output);
  }
}

}  // namespace mlog
