#include "render/grid.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "base/unicode.h"

namespace mlog {
namespace {

std::string sum_of_folded_rows(const Table& table, size_t column) {
  Value sample;
  int64_t sum = 0;
  for (size_t row = table.rows_for_people(); row < table.size(); ++row) {
    Value value = table.cell(row, column);
    if (const std::optional<int64_t> number = as_integer(value)) {
      sum += *number;
      sample = std::move(value);
    }
  }
  if (std::holds_alternative<Count>(sample)) return for_people(Count{sum});
  if (std::holds_alternative<Size>(sample)) return for_people(Size{sum});
  if (std::holds_alternative<SizeChange>(sample)) return for_people(SizeChange{sum});
  return "";
}

std::vector<std::string> cells_of(const std::vector<Value>& values) {
  std::map<std::string_view, std::set<std::string_view>> exact_by_brief;
  for (const Value& value : values) {
    if (const auto* name = std::get_if<Name>(&value)) exact_by_brief[name->brief].insert(name->exact);
  }
  std::vector<std::string> cells;
  for (const Value& value : values) {
    const auto* name = std::get_if<Name>(&value);
    const bool is_ambiguous = name != nullptr && exact_by_brief[name->brief].size() > 1;
    cells.push_back(is_ambiguous ? for_programs(value) : for_people(value));
  }
  return cells;
}

}  // namespace

std::vector<std::string> Grid::headings() const {
  std::vector<std::string> texts;
  texts.reserve(columns.size());
  for (const Column& column : columns) texts.push_back(column.heading);
  return texts;
}

Grid make_grid(const Table& table) {
  const size_t shown = table.rows_for_people();
  const size_t folded = table.size() - shown;
  // It goes in the first column that has no sum to show.
  std::string label = "(" + with_commas(static_cast<int64_t>(folded)) + " more)";
  Grid grid;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const ColumnInfo& info = table.columns()[column];
    if (info.heading.empty()) continue;
    Grid::Column layout{info.heading, false, display_width(info.heading)};
    std::vector<Value> values;
    bool any_known = false;
    for (size_t row = 0; row < shown; ++row) {
      const Value& value = values.emplace_back(table.cell(row, column));
      if (!std::holds_alternative<std::monostate>(value)) any_known = true;
      if (is_numeric(value)) layout.numeric = true;
    }
    if (!any_known) continue;
    std::vector<std::string> cells = cells_of(values);
    if (folded > 0 && info.adds_up) {
      cells.push_back(sum_of_folded_rows(table, column));
    } else if (folded > 0) {
      cells.push_back(label);
      label.clear();
    }
    grid.rows.resize(cells.size());
    for (size_t row = 0; row < cells.size(); ++row) {
      layout.width = std::max(layout.width, display_width(cells[row]));
      grid.rows[row].push_back(std::move(cells[row]));
    }
    grid.columns.push_back(std::move(layout));
  }
  return grid;
}

}  // namespace mlog
