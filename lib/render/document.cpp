#include "render/document.h"

#include "render/terminal.h"
#include "render/writers.h"

namespace mlog {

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

}  // namespace mlog
