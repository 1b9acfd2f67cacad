#include "render/terminal.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "base/variant.h"

namespace mlog {
namespace {

// Where the word begins in which the names first differ.
size_t start_of_difference(const std::set<std::string>& names) {
  const std::string& first = *names.begin();
  const std::string& last = *names.rbegin();
  const auto common = static_cast<size_t>(std::ranges::mismatch(first, last).in1 - first.begin());
  const size_t separator = std::string_view(first).substr(0, common).find_last_of("/ ");
  if (separator == kNotFound) return 0;
  return separator + 1;
}

using NamesByShortForm = std::map<std::string, std::set<std::string>>;

// The usual cut has left out the part in which they differ. So that part goes first.
NamesByShortForm cut_again(const NamesByShortForm& by_short_form, size_t width) {
  NamesByShortForm again;
  for (const auto& [short_form, names] : by_short_form) {
    const size_t start = names.size() > 1 ? start_of_difference(names) : 0;
    for (const std::string& name : names) {
      if (start == 0) {
        again[short_form].insert(name);
      } else {
        again["…" + shorten(name.substr(start), width - 1, width * 2 / 3)].insert(name);
      }
    }
  }
  return again;
}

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
  for (const Paragraph& line : terminal_lines(make_grid(table), screen.width))
    output << styled(line.text, style_of(line.tone), screen) << "\n";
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

void shorten_apart(std::vector<std::string>& names, size_t width) {
  if (std::ranges::none_of(names, [width](const std::string& name) { return display_width(name) > width; })) return;
  NamesByShortForm by_short_form;
  for (const std::string& name : names) by_short_form[shorten(name, width)].insert(name);
  std::map<std::string, std::string> short_forms;
  size_t numbered = 0;
  for (const auto& [short_form, alike] : cut_again(by_short_form, width)) {
    for (const std::string& name : alike) {
      short_forms[name] = short_form;
      if (alike.size() == 1) continue;
      const std::string number = " #" + std::to_string(++numbered);
      short_forms[name] = shorten(name, width - number.size()) + number;
    }
  }
  for (std::string& name : names) name = short_forms[name];
}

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

std::vector<Paragraph> terminal_lines(const Paragraph& paragraph, size_t width) {
  const std::string wrapped = wrap_paragraph(printable(paragraph.text), width);
  std::vector<Paragraph> lines;
  for (std::string_view rest = wrapped; !rest.empty();)
    lines.push_back({std::string(take_until(rest, '\n')), paragraph.tone});
  return lines;
}

std::vector<Paragraph> terminal_lines(Grid grid, size_t width) {
  if (grid.columns.empty()) return {};
  fit_to_screen(grid, width);
  shorten_cells(grid);
  std::vector<Paragraph> lines{{terminal_row(grid.columns, grid.headings()), Tone::kTitle}};
  for (const std::vector<std::string>& row : grid.rows) lines.push_back({terminal_row(grid.columns, row)});
  return lines;
}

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
