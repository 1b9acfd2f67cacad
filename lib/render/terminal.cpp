#include "render/terminal.h"

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"
#include "base/unreachable.h"
#include "render/short_names.h"

namespace mlog {
namespace {

// A name cut shorter than this can no longer be told from its neighbours.
constexpr size_t kReadableName = 24;
constexpr std::string_view kBold = "1";

std::string styled(std::string text, std::string_view style, const Screen& screen) {
  if (!screen.colour || style.empty()) return text;
  return std::string("\x1b[").append(style).append("m").append(text).append("\x1b[0m");
}

std::string_view style_of(Tone tone) {
  switch (tone) {
    case Tone::kPlain:
    case Tone::kPicture:
      return "";
    case Tone::kTitle:
      return kBold;
    case Tone::kGood:
      return "32";
    case Tone::kBad:
      return "1;31";
    case Tone::kDoubt:
      return "33";
    case Tone::kCommand:
      return "36";
  }
  unreachable();
}

size_t narrowest(const Grid::Column& column) {
  if (column.numeric) return column.width;
  return std::min(column.width, kReadableName);
}

template <typename WidthOf>
size_t total_width(const Grid& grid, WidthOf width_of) {
  size_t sum = 0;
  for (const Grid::Column& column : grid.columns) sum += std::invoke(width_of, column) + kColumnGap.size();
  return sum - kColumnGap.size();
}

// Shortens the longest names while that leaves them readable, then drops columns from the right.
void fit_to_screen(Grid& grid, size_t screen_width) {
  constexpr size_t kColumnsAlwaysShown = 2;
  std::vector<Grid::Column>& columns = grid.columns;
  while (columns.size() > kColumnsAlwaysShown && total_width(grid, narrowest) > screen_width) columns.pop_back();
  for (Grid::Column& column : columns) column.width = std::min(column.width, std::max(screen_width, kReadableName));
  const auto slack = [](const Grid::Column& column) { return column.width - narrowest(column); };
  while (total_width(grid, &Grid::Column::width) > std::max(screen_width, total_width(grid, narrowest))) {
    --std::ranges::max_element(columns, {}, slack)->width;
  }
}

void shorten_cells(Grid& grid) {
  for (size_t column = 0; column < grid.columns.size(); ++column) {
    if (grid.columns[column].numeric) continue;
    std::vector<std::string> cells;
    cells.reserve(grid.rows.size());
    for (std::vector<std::string>& row : grid.rows) cells.push_back(std::move(row[column]));
    shorten_apart(cells, grid.columns[column].width);
    for (size_t row = 0; row < cells.size(); ++row) grid.rows[row][column] = std::move(cells[row]);
  }
}

void write_table(const Table& table, const Screen& screen, Output& output) {
  Grid grid = make_grid(table);
  if (grid.columns.empty()) return;
  fit_to_screen(grid, screen.width);
  shorten_cells(grid);
  output << styled(terminal_row(grid.columns, grid.headings()), kBold, screen) << "\n";
  for (const std::vector<std::string>& row : grid.rows) output << terminal_row(grid.columns, row) << "\n";
}

std::string wrap_paragraph(std::string_view text, size_t screen_width) {
  constexpr std::string_view kBullet = "- ";
  std::string indent;
  if (text.starts_with(kBullet)) indent.assign(kBullet.size(), ' ');
  std::string fitting;
  while (!text.empty()) fitting.append(shorten(take_until(text, ' '), screen_width - kBullet.size())).append(" ");
  return wrap(fitting, screen_width, indent);
}

void write_paragraph(const Paragraph& paragraph, const Screen& screen, Output& output) {
  std::string text = printable(paragraph.text);
  // A command must stay in one piece to be copied.
  if (paragraph.tone != Tone::kCommand && paragraph.tone != Tone::kPicture) text = wrap_paragraph(text, screen.width);
  output << styled(text, style_of(paragraph.tone), screen) << "\n";
}

}  // namespace

std::string terminal_row(std::span<const Grid::Column> columns, std::span<const std::string> cells) {
  std::string line;
  for (size_t i = 0; i < columns.size(); ++i) {
    const size_t width = columns[i].width;
    const auto padding_for = [&](const std::string& text) { return width - std::min(width, display_width(text)); };
    if (columns[i].numeric) {
      line.append(padding_for(cells[i]), ' ').append(cells[i]);
    } else {
      const std::string text = shorten(cells[i], width);
      line.append(text).append(padding_for(text), ' ');
    }
    line.append(kColumnGap);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

std::string wrap(std::string_view text, size_t width, std::string_view indent) {
  std::string wrapped;
  size_t column = 0;
  while (!text.empty()) {
    const std::string_view word = take_until(text, ' ');
    if (column > 0 && column + 1 + display_width(word) <= width) {
      wrapped += ' ';
      ++column;
    } else if (column > 0) {
      wrapped.append("\n").append(indent);
      column = indent.size();
    }
    wrapped += word;
    column += display_width(word);
  }
  return wrapped;
}

void write_terminal(const Page& page, const Screen& screen, Output& output) {
  for (const Page::Block& block : page.blocks()) {
    const auto* paragraph = std::get_if<Paragraph>(&block);
    const bool continues = paragraph != nullptr && paragraph->continues;
    if (&block != page.blocks().data() && !continues) output << "\n";
    if (paragraph != nullptr) {
      write_paragraph(*paragraph, screen, output);
    } else {
      write_table(*std::get<TablePtr>(block), screen, output);
    }
  }
}

}  // namespace mlog
