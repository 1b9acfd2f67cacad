#include "render/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "render/terminal.h"

namespace mlog {
namespace {

void write_json_value(const Value& value, size_t depth, Output& output);

void begin_line(bool after_comma, size_t depth, Output& output) {
  if (after_comma) output << ",";
  output << "\n" << std::string(2 * depth, ' ');
}

// NOLINTNEXTLINE(misc-no-recursion): tables nest only as deep as an answer nests them.
void write_json_field(std::string_view key, const Value& value, bool after_comma, size_t depth, Output& output) {
  begin_line(after_comma, depth, output);
  output << json_string(key) << ": ";
  write_json_value(value, depth, output);
}

// One row on one line. Columns without a key are left out.
std::string json_row(std::span<const ColumnInfo> columns, std::span<const Value> row) {
  std::string text = "{";
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    if (text.size() > 1) text += ", ";
    text.append("\"").append(columns[column].key).append("\": ").append(json_scalar(row[column]));
  }
  text += "}";
  return text;
}

// A row with a list in it takes a line a field; any other takes one line.
// NOLINTNEXTLINE(misc-no-recursion)
void write_json_row(std::span<const ColumnInfo> columns, std::span<const Value> row, size_t depth, Output& output) {
  if (std::ranges::none_of(row, [](const Value& value) { return std::holds_alternative<TablePtr>(value); })) {
    output << json_row(columns, row);
    return;
  }
  output << "{";
  bool after_comma = false;
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    write_json_field(columns[column].key, row[column], after_comma, depth + 1, output);
    after_comma = true;
  }
  begin_line(false, depth, output);
  output << "}";
}

// NOLINTNEXTLINE(misc-no-recursion)
void write_json_value(const Value& value, size_t depth, Output& output) {
  const auto* nested = std::get_if<TablePtr>(&value);
  if (nested == nullptr) {
    output << json_scalar(value);
    return;
  }
  const Table& table = **nested;
  if (table.is_object()) return write_json_row(table.columns(), table.cells_for_programs(0), depth, output);
  output << "[";
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    begin_line(row > 0, depth + 1, output);
    write_json_row(table.columns(), table.cells_for_programs(row), depth + 1, output);
  }
  if (table.rows_for_programs() > 0) begin_line(false, depth, output);
  output << "]";
}

// An object without its closing brace, so that one more field can be streamed.
void write_json_opening(const Fields& fields, Output& output) {
  output << "{";
  bool after_comma = false;
  for (const auto& [key, value] : fields) {
    write_json_field(key, value, after_comma, 1, output);
    after_comma = true;
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
std::string json_on_one_line(const Value& value) {
  const auto* nested = std::get_if<TablePtr>(&value);
  if (nested == nullptr) return json_scalar(value);
  const Table& table = **nested;
  std::vector<std::string> rows;
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    Fields fields;
    for (size_t column = 0; column < table.columns().size(); ++column) {
      const std::string& key = table.columns()[column].key;
      if (!key.empty()) fields.emplace_back(key, table.cell(row, column));
    }
    rows.push_back(json_line(fields));
  }
  return table.is_object() ? rows.front() : "[" + joined(rows, ", ") + "]";
}

// A spreadsheet would run such text.
bool begins_like_formula(std::string_view text) {
  text = trim(text);
  return !text.empty() && is_one_of(text[0], "=+-@");
}

std::string csv_field(const Value& value) {
  std::string text = for_programs(value);
  const bool is_number = is_numeric(value) || std::holds_alternative<Id>(value);
  if (!is_number && begins_like_formula(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"") == kNotFound) return text;
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"') quoted += c;
    quoted += c;
  }
  return quoted + "\"";
}

// There may be millions of rows, so the fields are not first gathered to be joined.
void write_csv_row(std::span<const ColumnInfo> columns, std::span<const Value> row, Output& output) {
  std::string_view separator;
  for (size_t column = 0; column < row.size(); ++column) {
    if (columns[column].key.empty()) continue;
    output << separator << csv_field(row[column]);
    separator = ",";
  }
  output << "\n";
}

void write_csv_header(std::span<const ColumnInfo> columns, Output& output) {
  std::vector<Value> keys;
  for (const ColumnInfo& column : columns) keys.emplace_back(column.key);
  write_csv_row(columns, keys, output);
}

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

bool needs_backslash(const std::string& text, size_t at) {
  const char c = text[at];
  if (c == '_') return at == 0 || !is_alphanumeric(text[at - 1]) || !is_alphanumeric(text[at + 1]);
  // Either would begin a link.
  if (c == ':') return text[at + 1] == '/';
  if (c == '.') return std::string_view(text).substr(0, at).ends_with("www");
  return is_one_of(c, "\\`*[]|~#$!");
}

// Leaves no markup, HTML, link or mention.
std::string escaped(std::string_view raw) {
  const std::string text = printable(raw);
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '&') {
      result += "&amp;";
    } else if (text[i] == '<') {
      result += "&lt;";
    } else if (text[i] == '>') {
      result += "&gt;";
    } else if (text[i] == '@') {
      result += "@&#8203;";
    } else {
      if (needs_backslash(text, i)) result += '\\';
      result += text[i];
    }
  }
  return result;
}

void write_markdown_paragraph(const Paragraph& paragraph, Output& output) {
  switch (paragraph.tone) {
    case Tone::kPicture:
      output << "    " << printable(paragraph.text) << "\n";
      break;
    case Tone::kTitle:
    case Tone::kBad:
      output << "**" << escaped(paragraph.text) << "**\n";
      break;
    case Tone::kPlain:
    case Tone::kGood:
    case Tone::kDoubt:
    case Tone::kCommand:
      output << escaped(paragraph.text) << "\n";
      break;
  }
}

void write_markdown_row(std::span<const std::string> cells, Output& output) {
  for (const std::string& cell : cells) output << "| " << escaped(cell) << " ";
  output << "|\n";
}

void write_markdown_header(const Grid& grid, Output& output) {
  write_markdown_row(grid.headings(), output);
  for (const Grid::Column& column : grid.columns) output << (column.numeric ? "| ---: " : "| --- ");
  output << "|\n";
}

void write_csv(const Table& table, Output& output) {
  write_csv_header(table.columns(), output);
  for (size_t row = 0; row < table.rows_for_programs(); ++row) {
    write_csv_row(table.columns(), table.cells_for_programs(row), output);
  }
}

void write_markdown(const Document& document, Output& output) {
  for (const auto& block : document.page.blocks()) {
    if (&block != document.page.blocks().data()) output << "\n";
    if (const auto* paragraph = std::get_if<Paragraph>(&block)) {
      write_markdown_paragraph(*paragraph, output);
      continue;
    }
    const Grid grid = make_grid(*std::get<TablePtr>(block));
    write_markdown_header(grid, output);
    for (const std::vector<std::string>& row : grid.rows) write_markdown_row(row, output);
  }
  for (const std::string& caution : document.cautions) output << "\n> " << escaped(caution) << "\n";
}

void write_json(const Fields& fields, Output& output) {
  write_json_opening(fields, output);
  output << "\n}\n";
}

}  // namespace

void Page::add(Paragraph paragraph) { blocks_.emplace_back(std::move(paragraph)); }
void Page::add_paragraph(std::string text, Tone tone) { add({std::move(text), tone, false}); }
void Page::add_line(std::string text, Tone tone) { add({std::move(text), tone, true}); }

void Page::add_table(const TablePtr& table) {
  if (table->size() > 0) blocks_.emplace_back(table);
}

void write_document(const Document& document, OutputFormat format, const Screen& screen, Output& output) {
  switch (format) {
    case OutputFormat::kTable:
      return write_terminal(document.page, screen, output);
    case OutputFormat::kJson:
      return write_json(document.json, output);
    case OutputFormat::kCsv:
      return write_csv(*document.csv, output);
    case OutputFormat::kMarkdown:
      return write_markdown(document, output);
  }
}

std::string json_string(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return is_printable_ascii(c) && c != '"' && c != '\\' && c != '<'; })) {
    return std::string("\"").append(text).append("\"");
  }
  std::string quoted;
  for (const char c : nlohmann::json(valid_utf8(text)).dump(-1, ' ', true)) {
    if (c == '<') {
      quoted += "\\u003c";
    } else {
      quoted += c;
    }
  }
  return quoted;
}

std::string json_scalar(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return "null";
  if (const auto* text = std::get_if<std::string>(&value)) return json_string(*text);
  if (const auto* name = std::get_if<Name>(&value)) return json_string(name->exact);
  if (const auto* id = std::get_if<Id>(&value)) return json_string(id->digits);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value)) {
    std::vector<std::string> items;
    std::ranges::transform(*list, std::back_inserter(items), json_string);
    return fmt::format("[{}]", joined(items, ", "));
  }
  return for_programs(value);
}

// NOLINTNEXTLINE(misc-no-recursion)
std::string json_line(const Fields& fields) {
  std::vector<std::string> members;
  for (const auto& [key, value] : fields) members.push_back(json_string(key) + ": " + json_on_one_line(value));
  return "{" + joined(members, ", ") + "}";
}

RowStream::RowStream(const Fields& head, std::string_view key, const std::vector<StreamColumn>& columns,
                     OutputFormat format, const Screen& screen, Output& output)
    : format_(format), output_(output) {
  constexpr size_t kNarrowest = 24;
  size_t used = 0;
  for (const StreamColumn& column : columns) {
    columns_.push_back(column.info);
    if (column.info.heading.empty()) continue;
    size_t width = column.width;
    if (width == 0) width = std::max(screen.width, used + kNarrowest) - used;
    grid_.columns.push_back({column.info.heading, column.numeric, std::max(width, column.info.heading.size())});
    used += grid_.columns.back().width + kColumnGap.size();
  }
  switch (format) {
    case OutputFormat::kJson:
      write_json_opening(head, output);
      output << ",\n  " << json_string(key) << ": [";
      break;
    case OutputFormat::kCsv:
      write_csv_header(columns_, output);
      break;
    case OutputFormat::kMarkdown:
      write_markdown_header(grid_, output);
      break;
    case OutputFormat::kTable:
      output << terminal_row(grid_.columns, grid_.headings()) << "\n";
      break;
  }
}

void RowStream::add(std::span<const Value> row) {
  switch (format_) {
    case OutputFormat::kJson:
      if (!empty_) output_ << ",";
      output_ << "\n    " << json_row(columns_, row);
      break;
    case OutputFormat::kCsv:
      write_csv_row(columns_, row, output_);
      break;
    case OutputFormat::kMarkdown:
      write_markdown_row(cells_for_people(row), output_);
      break;
    case OutputFormat::kTable:
      output_ << terminal_row(grid_.columns, cells_for_people(row)) << "\n";
      break;
  }
  empty_ = false;
}

void RowStream::finish() {
  if (format_ != OutputFormat::kJson) return;
  if (!empty_) output_ << "\n  ";
  output_ << "]\n}\n";
}

std::span<const std::string> RowStream::cells_for_people(std::span<const Value> row) {
  cells_.clear();
  for (size_t column = 0; column < row.size(); ++column) {
    if (!columns_[column].heading.empty()) cells_.push_back(for_people(row[column]));
  }
  return cells_;
}

}  // namespace mlog
