#include "shared_options.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "console.h"

namespace mlog {
namespace {

std::vector<std::string> format_names() { return {"table", "json", "csv", "markdown"}; }

}  // namespace

void LogOptions::declare_reading(Options& options) {
  declare_step_marker(options, read.step_marker);
  options.pattern("--lines", read.lines, "Read only the matching lines, to pick one process out of a shared log");
  options.choice<InputFormat>("--input-format", "FORMAT", read.format, {"delimited", "bare", "text", "dump", "xplane"},
                              "Do not tell the format from the content");
  options.flag("--strict", strict, "Refuse input that is cut off or damaged");
  options.number("--threads", threads, 1, "Use this many threads (default: the processors, up to 4)");
}

void LogOptions::declare(Options& options) {
  options.pattern("--step-kernel", steps.step_kernel, "The steps are the calls that run a matching kernel");
  options.number("--run", run, 1, "Which run of a log that holds several (default: the last)");
  declare_reading(options);
}

unsigned LogOptions::thread_count() const {
  // Beyond this the replay, which is sequential, sets the pace.
  constexpr int kUsefulThreads = 4;
  constexpr size_t kMostThreads = 64;
  if (threads) return static_cast<unsigned>(std::min(*threads, kMostThreads));
  cpu_set_t allowed{};
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kUsefulThreads;
  return static_cast<unsigned>(std::clamp(CPU_COUNT(&allowed), 1, kUsefulThreads));
}

void FormatOptions::declare(Options& options) {
  options.choice<OutputFormat>("--format", "FORMAT", chosen, format_names(),
                               "The output format (default: $MEMLOG_FORMAT, or table)");
  options.add("--json", "", "Short for --format json",
              [this](const std::string& /*value*/) { chosen = OutputFormat::kJson; });
}

OutputFormat FormatOptions::format() const {
  const char* preferred = std::getenv("MEMLOG_FORMAT");
  if (chosen || preferred == nullptr || *preferred == 0) return chosen.value_or(OutputFormat::kTable);
  try {
    return static_cast<OutputFormat>(index_of_choice(preferred, format_names()));
  } catch (const Error& error) {
    throw Error("MEMLOG_FORMAT: {}", error.what());
  }
}

void FormatOptions::print(const Document& document) const {
  Output output("-");
  write_document(document, format(), screen_of(STDOUT_FILENO), output);
  output.commit();
  print_warnings(document.warnings, format() == OutputFormat::kTable);
}

void declare_file(Options& options, std::optional<std::string>& path) {
  options.text("FILE", "", path, "The log; - or nothing for standard input");
}

void declare_files(Options& options, std::vector<std::string>& paths) {
  options.texts("FILE", "", paths, "The logs, one for each worker; - or nothing for standard input");
}

void declare_output(Options& options, std::optional<std::string>& path, std::string help) {
  options.text("--output", "FILE", path, std::move(help)).alias = "-o";
}

void declare_step_marker(Options& options, std::optional<Pattern>& marker) {
  options.pattern("--step-marker", marker,
                  "A step begins at each matching line of the program's output; the first group is its number");
}

void declare_allocator(Options& options, std::optional<std::string>& allocator) {
  options.text("--allocator", "NAME", allocator, "Only this allocator");
}

void declare_kernel(Options& options, std::optional<Pattern>& kernel) {
  options.pattern("--kernel", kernel, "Only the kernels that match");
}

void declare_filters(Options& options, Filters& filters) {
  options.text("--step", "STEP", filters.step, "Only this step: a number, a step id, or a range such as 10..20");
  declare_allocator(options, filters.allocator);
  declare_kernel(options, filters.kernel);
}

void declare_min_bytes(Options& options, std::optional<Bytes>& min_bytes) {
  options.size("--min-bytes", min_bytes, "Only buffers of at least this size");
}

void declare_rows(Options& options, RowOptions& rows) {
  options.number("--top", rows.top, 0, "Only the top N rows; 0 for all");
  options.text("--sort", "COLUMN", rows.sort, "Order the rows by this JSON field");
}

void QueryCommand::declare(Options& options) {
  declare_file(options, path_);
  declare_own(options);
  declare_filters(options, filters_);
  declare_rows(options, rows_);
  format_.declare(options);
  log_.declare(options);
}

}  // namespace mlog
