#include "render/table.h"

#include <fmt/format.h>

#include <numeric>

#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

// Unknown values come last. Amounts go from the largest, positions from the lowest, and text from A.
bool sorts_before(const Value& a, const Value& b) {
  // A column has one kind of value, and unknown ones.
  if (a.index() != b.index()) return std::holds_alternative<std::monostate>(b);
  if (const auto* position = std::get_if<int64_t>(&a)) return *position < std::get<int64_t>(b);
  if (as_integer(a)) return as_integer(a) > as_integer(b);
  if (const auto* share = std::get_if<Share>(&a)) return share->value > std::get<Share>(b).value;
  if (const auto* text = std::get_if<std::string>(&a)) return *text < std::get<std::string>(b);
  if (const auto* name = std::get_if<Name>(&a)) return name->exact < std::get<Name>(b).exact;
  if (const auto* id = std::get_if<Id>(&a)) {
    const std::string& other = std::get<Id>(b).digits;
    if (id->digits.size() != other.size()) return id->digits.size() < other.size();
    return id->digits < other;
  }
  return for_programs(a) < for_programs(b);
}

size_t find_sort_column(const std::vector<ColumnInfo>& columns, const std::string& typed) {
  std::string wanted = lowercase(typed);
  std::ranges::replace(wanted, '-', '_');
  std::vector<std::string> keys;
  for (size_t column = 0; column < columns.size(); ++column) {
    const std::string& key = columns[column].key;
    if (key.empty()) continue;
    if (key == wanted || key == wanted + "_bytes" || key == "bytes_" + wanted) return column;
    keys.emplace_back(key);
  }
  throw Error("cannot sort by '{}'. The columns are {}.", typed, joined(keys, ", "));
}

}  // namespace

template struct CompiledOnce<AnyValue>;

std::optional<int64_t> as_integer(const Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return *number;
  if (const auto* count = std::get_if<Count>(&value)) return count->value;
  if (const auto* size = std::get_if<Size>(&value)) return size->value;
  if (const auto* change = std::get_if<SizeChange>(&value)) return change->value;
  return std::nullopt;
}

bool is_numeric(const Value& value) { return as_integer(value) || std::holds_alternative<Share>(value); }

std::string for_programs(const Value& value) {
  if (const std::optional<int64_t> number = as_integer(value)) return std::to_string(*number);
  if (const auto* flag = std::get_if<bool>(&value)) return fmt::format("{}", *flag);
  if (const auto* share = std::get_if<Share>(&value)) return fmt::format("{:.6f}", share->value);
  if (const auto* id = std::get_if<Id>(&value)) return id->digits;
  if (const auto* text = std::get_if<std::string>(&value)) return printable(*text);
  if (const auto* name = std::get_if<Name>(&value)) return printable(name->exact);
  if (const auto* numbers = std::get_if<Integers>(&value)) return in_brackets(numbers->values);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) return printable(joined(*list, "; "));
  return "";
}

std::string for_people(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "-";
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "yes" : "no";
  if (const auto* count = std::get_if<Count>(&value)) return with_commas(count->value);
  if (const auto* size = std::get_if<Size>(&value)) return format_size(size->value);
  if (const auto* change = std::get_if<SizeChange>(&value)) return format_size_change(change->value);
  if (const auto* share = std::get_if<Share>(&value)) return fmt::format("{:.1f}%", share->value * 100);
  if (const auto* name = std::get_if<Name>(&value)) return printable(name->brief);
  return for_programs(value);
}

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
