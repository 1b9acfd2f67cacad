#pragma once

#include <span>
#include <string>
#include <string_view>

#include "io/output.h"
#include "render/table.h"

namespace mlog {

// Always valid, whatever bytes the text has, and safe to print or to put inside a <script>.
std::string json_string(std::string_view text);
std::string json_scalar(const Value& value);
// One row on one line. Columns without a key are left out.
std::string json_row(std::span<const ColumnInfo> columns, std::span<const Value> row);

void write_json(const Fields& fields, Output& output);
// The same without the closing brace, for a caller that streams one more field.
void write_json_opening(const Fields& fields, Output& output);

}  // namespace mlog
