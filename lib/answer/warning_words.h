// Warnings in words. The one table of their codes and remedies is in the source, so that a new Anomaly does not compile
// without them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/warning.h"
#include "render/table.h"

namespace mlog {

// Scripts depend on it.
std::string_view warning_code(const Warning& warning);
// What was seen, as a phrase.
std::string warning_detail(const Warning& warning);
// That, and what to do about it.
std::string warning_message(const Warning& warning);
std::string describe_hook_failure(std::string_view hook, std::string_view error);
std::string describe_pile_without_frees(std::string_view kernel);

TablePtr warnings_table(const Warnings& warnings);
// A line for each warning that is more than a note.
std::vector<std::string> serious_warning_lines(const Warnings& warnings);
// The notes together, if there are any.
std::optional<std::string> notes_line(const Warnings& warnings);

}  // namespace mlog
