#pragma once

#include <span>
#include <string>

#include "render/document.h"
#include "render/grid.h"

namespace mlog {

void write_markdown(const Document& document, Output& output);
void write_markdown_header(const Grid& grid, Output& output);
void write_markdown_row(std::span<const std::string> cells, Output& output);

}  // namespace mlog
