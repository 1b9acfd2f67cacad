#include "render/csv.h"

#include "base/text.h"

namespace mlog {
namespace {

// A spreadsheet would run such text.
bool begins_like_formula(std::string_view text) {
  text = trim(text);
  return !text.empty() && is_one_of(text[0], "=+-@");
}

std::string csv_field(const Value& value) {
  std::string text = for_programs(value);
  const bool is_number = is_numeric(value) || std::holds_alternative<Id>(value);
  if (!is_number && begins_like_formula(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"") == kNotFound) return text;
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"') quoted += c;
    quoted += c;
  }
  return quoted + "\"";
}

}  // namespace

// There may be millions of rows, so the fields are not first gathered for fmt::join.
void write_csv_row(std::span<const ColumnInfo> columns, std::span<const Value> row, Output& output) {
  std::string_view separator;
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    output << separator << csv_field(row[column]);
    separator = ",";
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
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    write_csv_row(table.columns(), table.cells_for_programs(row), output);
  }
}

}  // namespace mlog
