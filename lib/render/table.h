#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "render/value.h"

namespace mlog {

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

constexpr bool kAddsUp = true;

// --sort and --top.
struct RowOptions {
  std::optional<std::string> sort{};
  std::optional<size_t> top{};  // 0: all.
};

// Rows described once for all four formats. Cells are made as they are written, since there may be millions.
class Table {
 public:
  static constexpr size_t kRowsOnScreen = 20;

  template <typename Row>
  Table(std::shared_ptr<const std::vector<Row>> rows, std::vector<Column<Row>> columns) : size_(rows->size()) {
    for (const Column<Row>& column : columns) columns_.push_back({column.key, column.heading, column.adds_up});
    cell_ = [rows, columns = std::move(columns)](size_t row, size_t column) {
      return columns[column].value((*rows)[row]);
    };
  }

  const std::vector<ColumnInfo>& columns() const { return columns_; }
  size_t size() const { return size_; }
  size_t rows_for_programs() const { return std::min(size_, top_.value_or(size_)); }
  size_t rows_for_people() const { return std::min(size_, top_.value_or(rows_on_screen_)); }
  Value cell(size_t row, size_t column) const { return cell_(order_.empty() ? row : order_[row], column); }

  // Throws Error for a sort key that is no column. "peak" will do for "peak_bytes".
  Table& arrange(const RowOptions& options);
  Table& show_at_most(size_t rows);
  // Hides a column from people.
  Table& hide(std::string_view key);

 private:
  void sort_by(const std::string& key);

  std::vector<ColumnInfo> columns_;
  size_t size_;
  std::function<Value(size_t, size_t)> cell_;
  std::vector<size_t> order_;
  std::optional<size_t> top_;
  size_t rows_on_screen_ = kRowsOnScreen;
};

template <typename Row>
std::shared_ptr<Table> make_table(std::vector<Row> rows, std::vector<Column<Row>> columns,
                                  const RowOptions& options = {}) {
  auto table = std::make_shared<Table>(std::make_shared<const std::vector<Row>>(std::move(rows)), std::move(columns));
  table->arrange(options);
  return table;
}

}  // namespace mlog
