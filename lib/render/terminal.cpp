#include "render/terminal.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mlog {
namespace {

constexpr std::string_view kGap = "  ";
constexpr std::string_view kBold = "1";

std::string styled(std::string text, std::string_view style, const Screen& screen) {
  if (!screen.colour || style.empty()) return text;
  return std::string("\x1b[").append(style).append("m").append(text).append("\x1b[0m");
}

// Shortens the longest names while that leaves them readable, then drops columns from the right.
void fit(Grid& grid, size_t screen_width) {
  static constexpr size_t kReadableName = 24;
  std::vector<Grid::Column>& columns = grid.columns;
  const auto narrowest = [](const Grid::Column& column) {
    return column.numeric ? column.width : std::min(column.width, kReadableName);
  };
  const auto total = [&](auto width_of) {
    size_t sum = 0;
    for (const Grid::Column& column : columns) sum += std::invoke(width_of, column) + kGap.size();
    return sum - kGap.size();
  };
  while (columns.size() > 2 && total(narrowest) > screen_width) columns.pop_back();
  for (Grid::Column& column : columns) column.width = std::min(column.width, std::max(screen_width, kReadableName));
  while (total(&Grid::Column::width) > std::max(screen_width, total(narrowest))) {
    --std::ranges::max_element(columns, {}, [&](const Grid::Column& column) {
        return column.width - narrowest(column);
      })->width;
  }
}

void write_table(const Table& table, const Screen& screen, Output& output) {
  Grid grid = make_grid(table);
  if (grid.columns.empty()) return;
  fit(grid, screen.width);
  output << styled(terminal_row(grid.columns, grid.headings()), kBold, screen) << "\n";
  for (const std::vector<std::string>& row : grid.rows) output << terminal_row(grid.columns, row) << "\n";
}

void write_paragraph(const Paragraph& paragraph, const Screen& screen, Output& output) {
  // In the order of Tone.
  constexpr std::array<std::string_view, 7> kStyles{"", kBold, "32", "1;31", "33", "36", ""};
  std::string text = printable(paragraph.text);
  if (paragraph.tone == Tone::kCommand) text = "Next: " + text;
  // A command must stay in one piece to be copied.
  if (paragraph.tone != Tone::kCommand && paragraph.tone != Tone::kPicture) {
    std::string fitting;
    for (std::string_view words = text; !words.empty();)
      fitting.append(shorten(take_until(words, ' '), screen.width - 2)).append(" ");
    text = wrap(fitting, screen.width, text.starts_with("- ") ? "  " : "");
  }
  output << styled(text, kStyles.at(static_cast<size_t>(paragraph.tone)), screen) << "\n";
}

}  // namespace

std::string terminal_row(std::span<const Grid::Column> columns, std::span<const std::string> cells) {
  std::string line;
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string text = columns[i].numeric ? cells[i] : shorten(cells[i], columns[i].width);
    const size_t padding = columns[i].width - std::min(columns[i].width, display_width(text));
    line.append(columns[i].numeric ? padding : 0, ' ')
        .append(text)
        .append(columns[i].numeric ? 0 : padding, ' ')
        .append(kGap);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

std::string wrap(std::string_view text, size_t width, std::string_view indent) {
  std::string wrapped;
  size_t column = 0;
  while (!text.empty()) {
    const std::string_view word = take_until(text, ' ');
    if (column > 0) {
      const bool fits = column + 1 + display_width(word) <= width;
      wrapped.append(fits ? " " : "\n").append(fits ? "" : indent);
      column = fits ? column + 1 : indent.size();
    }
    wrapped += word;
    column += display_width(word);
  }
  return wrapped;
}

void write_terminal(const Document& document, const Screen& screen, Output& output) {
  for (const auto& block : document.page) {
    const auto* paragraph = std::get_if<Paragraph>(&block);
    if (&block != document.page.data() && (paragraph == nullptr || !paragraph->continues)) output << "\n";
    if (paragraph != nullptr) {
      write_paragraph(*paragraph, screen, output);
    } else {
      write_table(*std::get<TablePtr>(block), screen, output);
    }
  }
}

}  // namespace mlog
