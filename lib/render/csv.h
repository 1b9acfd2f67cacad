#pragma once

#include <span>

#include "io/output.h"
#include "render/table.h"

namespace mlog {

void write_csv(const Table& table, Output& output);
void write_csv_header(std::span<const ColumnInfo> columns, Output& output);
void write_csv_row(std::span<const ColumnInfo> columns, std::span<const Value> row, Output& output);

}  // namespace mlog
