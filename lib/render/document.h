#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "render/table.h"
#include "replay/anomalies.h"
#include "write/output.h"

namespace mlog {

enum class Tone : uint8_t { kPlain, kTitle, kGood, kBad, kDoubt, kCommand, kPicture };

struct Paragraph {
  std::string text;
  Tone tone = Tone::kPlain;
  bool continues = false;  // No blank line before it.
};

struct FileWarning {
  Warning warning;
  std::string file{};  // Empty when there is one input.
};

using Fields = std::vector<std::pair<std::string, Value>>;

// A command's answer, ready for any format.
struct Document {
  Fields fields;                                        // JSON.
  TablePtr csv;                                         // CSV.
  std::vector<std::variant<Paragraph, TablePtr>> page;  // Tables and Markdown.
  std::vector<FileWarning> warnings;

  void say(std::string text, Tone tone = Tone::kPlain) { page.emplace_back(Paragraph{std::move(text), tone}); }
  void go_on(std::string text, Tone tone = Tone::kPlain) { page.emplace_back(Paragraph{std::move(text), tone, true}); }
  void show(const TablePtr& table) {
    if (table->size() > 0) page.emplace_back(table);
  }
  // The table is the command's main list, under `key`.
  void list(std::string key, const TablePtr& table) {
    fields.emplace_back(std::move(key), table);
    csv = table;
  }
  void warn(const Warnings& more, const std::string& file = "") {
    for (const Warning& warning : more) warnings.push_back({warning, file});
  }
};

enum class OutputFormat : uint8_t { kTable, kJson, kCsv, kMarkdown };

struct Screen {
  size_t width = 120;
  bool colour = false;
};

void write_document(const Document& document, OutputFormat format, const Screen& screen, Output& output);

// For standard error: each serious warning, then the minor ones together in one line.
std::vector<std::string> warning_lines(const std::vector<FileWarning>& warnings);

}  // namespace mlog
