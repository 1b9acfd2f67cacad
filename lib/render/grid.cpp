#include "render/grid.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace mlog {
namespace {

// The cells that a character takes, counted at its first byte. East Asian scripts and emoji take two.
size_t cells_for(char byte) {
  const auto lead = static_cast<uint8_t>(byte);
  if ((lead & 0xC0U) == 0x80U) return 0;
  return (lead >= 0xE3 && lead <= 0xED) || lead >= 0xF0 ? 2 : 1;
}

std::string sum_of_rest(const Table& table, size_t column) {
  std::optional<Value> kind;
  int64_t sum = 0;
  for (size_t row = table.rows_for_people(); row < table.size(); ++row) {
    Value value = table.cell(row, column);
    if (const std::optional<int64_t> number = as_integer(value)) {
      sum += *number;
      kind = std::move(value);
    }
  }
  if (!kind) return "";
  if (std::holds_alternative<Count>(*kind)) return with_commas(sum);
  return std::holds_alternative<Size>(*kind) ? format_size(sum) : format_size_change(sum);
}

}  // namespace

std::vector<std::string> Grid::headings() const {
  std::vector<std::string> texts;
  for (const Column& column : columns) texts.push_back(column.heading);
  return texts;
}

Grid make_grid(const Table& table) {
  const size_t shown = table.rows_for_people();
  const bool folded = shown < table.size();
  Grid grid;
  grid.rows.resize(shown + (folded ? 1 : 0));
  bool labelled = !folded;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const ColumnInfo& info = table.columns()[column];
    if (info.heading.empty()) continue;
    Grid::Column layout{info.heading, false, display_width(info.heading)};
    std::vector<std::string> cells;
    bool known = false;
    for (size_t row = 0; row < shown; ++row) {
      const Value value = table.cell(row, column);
      known = known || !std::holds_alternative<std::monostate>(value);
      layout.numeric = layout.numeric || is_numeric(value);
      cells.push_back(for_people(value));
    }
    if (!known) continue;
    if (folded) cells.push_back(info.adds_up ? sum_of_rest(table, column) : "");
    if (!info.adds_up && !std::exchange(labelled, true))
      cells.back() = "(" + with_commas(static_cast<int64_t>(table.size() - shown)) + " more)";
    for (size_t row = 0; row < cells.size(); ++row) {
      layout.width = std::max(layout.width, display_width(cells[row]));
      grid.rows[row].push_back(std::move(cells[row]));
    }
    grid.columns.push_back(std::move(layout));
  }
  return grid;
}

size_t display_width(std::string_view text) {
  size_t width = 0;
  for (const char byte : text) width += cells_for(byte);
  return width;
}

std::string shorten(std::string_view text, size_t width) {
  if (display_width(text) <= width) return std::string(text);
  size_t head = 0;
  size_t used = 1;
  while (used + cells_for(text[head]) <= width / 3 + 1) used += cells_for(text[head++]);
  size_t tail = text.size();
  for (size_t at = tail; at-- > head && used + cells_for(text[at]) <= width;) {
    used += cells_for(text[at]);
    if (cells_for(text[at]) > 0) tail = at;
  }
  return std::string(text.substr(0, head)).append("…").append(text.substr(tail));
}

}  // namespace mlog
