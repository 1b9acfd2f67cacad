#include "render/row_stream.h"

#include <algorithm>

#include "render/csv.h"
#include "render/json.h"
#include "render/markdown.h"
#include "render/terminal.h"

namespace mlog {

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
