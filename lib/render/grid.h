#pragma once

#include <string>
#include <vector>

#include "render/table.h"

namespace mlog {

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

}  // namespace mlog
