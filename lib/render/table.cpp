#include "render/table.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace mlog {

Table& Table::arrange(const RowOptions& options) {
  if (options.sort) sort_by(*options.sort);
  if (options.top) top_ = *options.top == 0 ? size_ : *options.top;
  return *this;
}

Table& Table::show_at_most(size_t rows) {
  rows_on_screen_ = rows;
  return *this;
}

Table& Table::hide(std::string_view key) {
  for (ColumnInfo& column : columns_) {
    if (column.key == key) column.heading.clear();
  }
  return *this;
}

void Table::sort_by(const std::string& key) {
  std::string wanted = lowercase(key);
  std::ranges::replace(wanted, '-', '_');
  const auto column = std::ranges::find_if(columns_, [&](const ColumnInfo& info) {
    return !info.key.empty() && (info.key == wanted || info.key == wanted + "_bytes" || info.key == "bytes_" + wanted);
  });
  if (column == columns_.end()) {
    std::vector<std::string> keys;
    for (const ColumnInfo& info : columns_) {
      if (!info.key.empty()) keys.push_back(info.key);
    }
    throw Error("cannot sort by '{}'. The columns are {}.", key, join(keys, ", "));
  }
  std::vector<Value> values(size_);
  for (size_t row = 0; row < size_; ++row) {
    values[row] = cell_(row, static_cast<size_t>(column - columns_.begin()));
    // Steps and other plain numbers read from the lowest.
    if (auto* number = std::get_if<int64_t>(&values[row])) *number = ~*number;
  }
  order_.resize(size_);
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, [&](size_t a, size_t b) { return sorts_before(values[a], values[b]); });
}

}  // namespace mlog
