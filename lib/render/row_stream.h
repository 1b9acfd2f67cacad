#pragma once

#include <span>
#include <string>
#include <vector>

#include "render/document.h"
#include "render/grid.h"

namespace mlog {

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
