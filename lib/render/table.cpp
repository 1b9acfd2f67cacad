#include "render/table.h"

#include <fmt/ranges.h>

#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

size_t find_sort_column(const std::vector<ColumnInfo>& columns, const std::string& typed) {
  std::string wanted = lowercase(typed);
  std::ranges::replace(wanted, '-', '_');
  std::vector<std::string_view> keys;
  for (size_t column = 0; column < columns.size(); ++column) {
    const std::string& key = columns[column].key;
    if (key.empty()) continue;
    if (key == wanted || key == wanted + "_bytes" || key == "bytes_" + wanted) return column;
    keys.emplace_back(key);
  }
  throw Error("cannot sort by '{}'. The columns are {}.", typed, fmt::join(keys, ", "));
}

}  // namespace

Table::Table(std::vector<ColumnInfo> columns, size_t size, CellMaker make_cell, const RowOptions& options)
    : columns_(std::move(columns)),
      size_(size),
      make_cell_(std::move(make_cell)),
      rows_for_programs_(size),
      rows_for_people_(std::min(size, options.on_screen)),
      is_object_(options.is_object) {
  if (options.sort) sort_by(*options.sort);
  if (!options.top) return;
  if (*options.top > 0) rows_for_programs_ = std::min(size, *options.top);
  rows_for_people_ = rows_for_programs_;
}

size_t Table::source_of(size_t row) const {
  if (order_.empty()) return row;
  return order_[row];
}

std::vector<Value> Table::cells_for_programs(size_t row) const {
  std::vector<Value> cells(columns_.size());
  for (size_t column = 0; column < cells.size(); ++column) {
    if (!columns_[column].key.empty()) cells[column] = cell(row, column);
  }
  return cells;
}

void Table::sort_by(const std::string& key) {
  const size_t column = find_sort_column(columns_, key);
  std::vector<Value> values(size_);
  for (size_t row = 0; row < size_; ++row) values[row] = make_cell_(row, column);
  order_.resize(size_);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, [&](size_t a, size_t b) { return sorts_before(values[a], values[b]); });
}

}  // namespace mlog
