// A page on a terminal: tables fitted to its width, wrapped sentences, and colour.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "render/document.h"
#include "render/table.h"

namespace mlog {

// Shortens each to the width, so that those which differ still do.
void shorten_apart(std::vector<std::string>& names, size_t width);

constexpr std::string_view kColumnGap = "  ";

void write_terminal(const Page& page, const Screen& screen, Output& output);

// For a caller that places the lines itself. They are printable, and fitted as write_terminal() would.
std::vector<Paragraph> terminal_lines(const Paragraph& paragraph, size_t width);
std::vector<Paragraph> terminal_lines(Grid grid, size_t width);

// One line of a table, without its line break.
std::string terminal_row(std::span<const Grid::Column> columns, std::span<const std::string> cells);

// Breaks text between words. Lines after the first begin with `indent`.
std::string wrap(std::string_view text, size_t width, std::string_view indent = "");

}  // namespace mlog
