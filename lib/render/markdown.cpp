#include "render/markdown.h"

#include <cctype>

#include "base/text.h"
#include "base/unicode.h"

namespace mlog {
namespace {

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

}  // namespace mlog
