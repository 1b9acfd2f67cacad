#include "render/markdown.h"

#include <cctype>

#include "base/text.h"

namespace mlog {
namespace {

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

// Leaves no markup, HTML, link or mention.
std::string escaped(std::string_view raw) {
  const std::string text = printable(raw);
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool inside_word = i > 0 && is_alphanumeric(text[i - 1]) && is_alphanumeric(text[i + 1]);
    const bool begins_link = (c == ':' && text[i + 1] == '/') || (c == '.' && result.ends_with("www"));
    if (c == '<' || c == '>' || c == '&') {
      result += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
    } else if (c == '@') {
      result += "@&#8203;";
    } else {
      if (contains("\\`*[]|~#$!", {&c, 1}) || (c == '_' && !inside_word) || begins_link) result += '\\';
      result += c;
    }
  }
  return result;
}

void write_paragraph(const Paragraph& paragraph, Output& output) {
  if (paragraph.tone == Tone::kPicture) {
    output << "    " << printable(paragraph.text) << "\n";
    return;
  }
  const bool strong = paragraph.tone == Tone::kTitle || paragraph.tone == Tone::kBad;
  output << (paragraph.tone == Tone::kCommand ? "Next: " : "") << (strong ? "**" : "") << escaped(paragraph.text)
         << (strong ? "**\n" : "\n");
}

}  // namespace

void write_markdown_row(std::span<const std::string> cells, Output& output) {
  for (const std::string& cell : cells) output << "| " << escaped(cell) << " ";
  output << "|\n";
}

void write_markdown_header(const Grid& grid, Output& output) {
  write_markdown_row(grid.headings(), output);
  for (const Grid::Column& column : grid.columns) output << (column.numeric ? "| ---: " : "| --- ");
  output << "|\n";
}

void write_markdown(const Document& document, Output& output) {
  for (const auto& block : document.page) {
    if (&block != document.page.data()) output << "\n";
    if (const auto* paragraph = std::get_if<Paragraph>(&block)) {
      write_paragraph(*paragraph, output);
      continue;
    }
    const Grid grid = make_grid(*std::get<TablePtr>(block));
    write_markdown_header(grid, output);
    for (const std::vector<std::string>& row : grid.rows) write_markdown_row(row, output);
  }
  for (const std::string& line : warning_lines(document.warnings)) {
    if (line.starts_with("warning")) output << "\n> " << escaped(line) << "\n";
  }
}

}  // namespace mlog
