#include "render/document.h"

#include <fmt/format.h>

#include <map>

#include "base/text.h"
#include "render/csv.h"
#include "render/json.h"
#include "render/markdown.h"
#include "render/terminal.h"

namespace mlog {

void write_document(const Document& document, OutputFormat format, const Screen& screen, Output& output) {
  switch (format) {
    case OutputFormat::kTable:
      return write_terminal(document, screen, output);
    case OutputFormat::kJson:
      return write_json(document, output);
    case OutputFormat::kCsv:
      return write_csv(*document.csv, output);
    case OutputFormat::kMarkdown:
      return write_markdown(document, output);
  }
}

std::vector<std::string> warning_lines(const std::vector<FileWarning>& warnings) {
  constexpr size_t kMostNotes = 5;
  constexpr int kMostOfOneKind = 8;
  std::vector<std::string> lines;
  std::vector<std::string> notes;
  std::string noted_file;
  std::map<Anomaly, int> seen;
  for (const auto& [warning, file] : warnings) {
    const std::string where = file.empty() ? "" : file + ": ";
    if (warning.severity() == Severity::kNote) {
      // One file's notes stand for all.
      if (notes.empty()) noted_file = file;
      if (file == noted_file && ++seen[warning.anomaly] == 1)
        notes.push_back((notes.empty() ? where : "") + warning.detail);
    } else if (++seen[warning.anomaly] <= kMostOfOneKind) {
      lines.push_back(printable(fmt::format("warning: {}{} [{}]", where, warning.message(), warning.code())));
    }
  }
  if (!notes.empty())
    lines.push_back(printable(fmt::format("note: {} (--json explains).", list_some(notes, kMostNotes))));
  return lines;
}

}  // namespace mlog
