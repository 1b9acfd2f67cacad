#pragma once

#include <string>
#include <variant>
#include <vector>

#include "io/output.h"
#include "render/table.h"

namespace mlog {

enum class Tone : uint8_t { kPlain, kTitle, kGood, kBad, kDoubt, kCommand, kPicture };

struct Paragraph {
  std::string text;
  Tone tone = Tone::kPlain;
  bool continues = false;  // No blank line before it.
};

// What people read, from top to bottom.
class Page {
 public:
  using Block = std::variant<Paragraph, TablePtr>;

  void add(Paragraph paragraph);
  void add_paragraph(std::string text, Tone tone = Tone::kPlain);
  // Directly under what came before.
  void add_line(std::string text, Tone tone = Tone::kPlain);
  // Unless it has no rows.
  void add_table(const TablePtr& table);

  const std::vector<Block>& blocks() const { return blocks_; }

 private:
  std::vector<Block> blocks_;
};

// One thing to say, in the form that each format takes.
struct Document {
  Fields json;
  TablePtr csv;
  Page page;                          // For a terminal and for Markdown.
  std::vector<std::string> cautions;  // Quoted under the Markdown, which is often read far from standard error.
};

enum class OutputFormat : uint8_t { kTable, kJson, kCsv, kMarkdown };

struct Screen {
  size_t width = 120;
  bool colour = false;
};

void write_document(const Document& document, OutputFormat format, const Screen& screen, Output& output);

}  // namespace mlog
