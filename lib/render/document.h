// One answer as text, JSON, CSV or Markdown. Text from a log stays text in each of them.
#pragma once

#include <span>
#include <string>
#include <string_view>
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

// A table as people see it: the top rows as text, and the rest folded into one row so that sums still hold.
struct Grid {
  struct Column {
    std::string heading;
    bool numeric = false;
    size_t width = 0;
  };
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;

  std::vector<std::string> headings() const;
};

// Leaves out the columns in which nothing is known.
Grid make_grid(const Table& table);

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

// Always valid, whatever bytes the text has, and safe to print or to put inside a <script>.
std::string json_string(std::string_view text);
std::string json_scalar(const Value& value);
// An object on one line, without its line break.
std::string json_line(const Fields& fields);

// Writes a list row by row, in any format, without holding it. A table's widths must be known beforehand.
class RowStream {
 public:
  struct StreamColumn {
    ColumnInfo info;
    bool numeric = false;
    size_t width = 0;  // 0: the rest of the screen.
  };

  // In JSON the list is the last field, under `key`, after those of `head`.
  RowStream(const Fields& head, std::string_view key, const std::vector<StreamColumn>& columns, OutputFormat format,
            const Screen& screen, Output& output);

  void add(std::span<const Value> row);
  void finish();

 private:
  std::span<const std::string> cells_for_people(std::span<const Value> row);

  OutputFormat format_;
  Output& output_;
  std::vector<ColumnInfo> columns_;
  Grid grid_;
  std::vector<std::string> cells_;
  bool empty_ = true;
};

}  // namespace mlog
