// Values and tables. A column says once what it holds, and each format decides how that looks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/sizes.h"
#include "base/variant.h"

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
using AnyValue = std::variant<std::monostate, bool, int64_t, Count, Size, SizeChange, Share, Id, std::string, Name,
                              Integers, std::vector<std::string>, TablePtr>;
extern template struct CompiledOnce<AnyValue>;
using Value = CompiledOnce<AnyValue>;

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

struct ColumnInfo {
  std::string key;       // In JSON and CSV. Empty: only for people.
  std::string heading;   // In tables and Markdown. Empty: only for programs.
  bool adds_up = false;  // The remainder row has its sum.
};

template <typename Row>
struct Column {
  std::string key;
  std::string heading;
  std::function<Value(const Row&)> value;
  bool adds_up = false;
};

template <typename Row>
using Columns = std::vector<Column<Row>>;

constexpr bool kAddsUp = true;

// A heading for a column that people see only sometimes.
inline std::string shown_if(bool shown, std::string heading) {
  if (!shown) heading.clear();
  return heading;
}

struct RowOptions {
  // A column's key, with or without its unit: "peak" will do for "peak_bytes".
  std::optional<std::string> sort{};
  std::optional<size_t> top{};  // 0: all.
  size_t on_screen = 20;        // What people see when `top` is absent. Programs then get all.
  bool is_object = false;       // JSON has its one row without a list around it.

  RowOptions with_on_screen(size_t rows) const { return {sort, top, rows}; }
};

// Rows described once for all four formats. Cells are made as they are written, since there may be millions.
class Table {
 public:
  using CellMaker = std::function<Value(size_t row, size_t column)>;

  // Throws Error for a sort key that is no column.
  Table(std::vector<ColumnInfo> columns, size_t size, CellMaker make_cell, const RowOptions& options);

  const std::vector<ColumnInfo>& columns() const { return columns_; }
  size_t size() const { return size_; }
  bool is_object() const { return is_object_; }
  size_t rows_for_programs() const { return rows_for_programs_; }
  size_t rows_for_people() const { return rows_for_people_; }

  // Where a row stood before the table was sorted.
  size_t source_of(size_t row) const;
  Value cell(size_t row, size_t column) const { return make_cell_(source_of(row), column); }
  // A cell for each column. Those that only people see are left unknown.
  std::vector<Value> cells_for_programs(size_t row) const;

 private:
  void sort_by(const std::string& key);

  std::vector<ColumnInfo> columns_;
  size_t size_;
  CellMaker make_cell_;
  std::vector<size_t> order_;  // Empty if it is not sorted.
  size_t rows_for_programs_;
  size_t rows_for_people_;
  bool is_object_;
};

// For rows that several tables show.
template <typename Row>
using SharedRows = std::shared_ptr<const std::vector<Row>>;

template <typename Row>
SharedRows<Row> share_rows(std::vector<Row> rows) {
  return std::make_shared<const std::vector<Row>>(std::move(rows));
}

template <typename Row>
TablePtr make_table(SharedRows<Row> rows, Columns<Row> columns, const RowOptions& options = {}) {
  std::vector<ColumnInfo> infos;
  infos.reserve(columns.size());
  for (const Column<Row>& column : columns) infos.push_back({column.key, column.heading, column.adds_up});
  const size_t size = rows->size();
  Table::CellMaker make_cell = [rows = std::move(rows), columns = std::move(columns)](size_t row, size_t column) {
    return columns[column].value((*rows)[row]);
  };
  return std::make_shared<const Table>(std::move(infos), size, std::move(make_cell), options);
}

template <typename Row>
TablePtr make_table(std::vector<Row> rows, Columns<Row> columns, const RowOptions& options = {}) {
  return make_table(share_rows(std::move(rows)), std::move(columns), options);
}

// An object within JSON, or null.
template <typename Row>
Value object_value(const std::optional<Row>& row, Columns<Row> columns) {
  if (!row) return {};
  return make_table(std::vector{*row}, std::move(columns), {.is_object = true});
}

// A JSON object.
using Fields = std::vector<std::pair<std::string, Value>>;

// One row as an object of its own.
template <typename Row>
Fields fields_of(const Row& row, const Columns<Row>& columns) {
  Fields fields;
  fields.reserve(columns.size());
  for (const Column<Row>& column : columns) fields.emplace_back(column.key, column.value(row));
  return fields;
}

}  // namespace mlog
