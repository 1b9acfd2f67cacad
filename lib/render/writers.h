#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/output.h"
#include "render/document.h"
#include "render/table.h"
#include "render/terminal.h"

namespace mlog {

// Always valid, whatever bytes the text has, and safe to print or to put inside a <script>.
std::string json_string(std::string_view text);
std::string json_scalar(const Value& value);
// One row on one line. Columns without a key are left out.
std::string json_row(std::span<const ColumnInfo> columns, std::span<const Value> row);

void write_json(const Fields& fields, Output& output);
// The same without the closing brace, for a caller that streams one more field.
void write_json_opening(const Fields& fields, Output& output);

void write_csv(const Table& table, Output& output);
void write_csv_header(std::span<const ColumnInfo> columns, Output& output);
void write_csv_row(std::span<const ColumnInfo> columns, std::span<const Value> row, Output& output);

void write_markdown(const Document& document, Output& output);
void write_markdown_header(const Grid& grid, Output& output);
void write_markdown_row(std::span<const std::string> cells, Output& output);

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
