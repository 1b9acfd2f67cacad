// The one table of warnings: each one's code, what was seen, and the remedy.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/warning.h"
#include "render/table.h"

namespace mlog {

struct WarningEntry {
  std::string_view code;     // Scripts depend on it.
  std::string usual_detail;  // For a warning without particulars. Empty where a reader's defect has the words.
  std::string_view advice;   // What it means for the figures, and the remedy.
};

WarningEntry look_up_warning(const Warning& warning);

// Warnings in words, as lines and as JSON.

std::string_view warning_code(const Warning& warning);
// What was seen, as a phrase.
std::string warning_detail(const Warning& warning);
std::string describe_hook_failure(std::string_view hook, std::string_view error);
std::string describe_pile_without_frees(std::string_view kernel);

struct FileWarning {
  Warning warning;
  std::string file{};  // Empty when there is one input.
};
using FileWarnings = std::vector<FileWarning>;

// What was seen, and what to do about it.
std::string warning_message(const FileWarning& row);

void add_warnings(FileWarnings& all, const Warnings& more, const std::string& file = "");
FileWarnings of_one_file(const Warnings& warnings);

TablePtr warnings_table(const FileWarnings& warnings);
// A line for each warning that is more than a note.
std::vector<std::string> serious_warning_lines(const FileWarnings& warnings);
// The notes together, if there are any.
std::optional<std::string> notes_line(const FileWarnings& warnings);

}  // namespace mlog
