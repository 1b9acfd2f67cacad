#include "shared_options.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "console.h"
#include "formats/readers.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::string checked_path(const std::optional<std::string>& path) {
  refuse_typed_input(path);
  if (path || has_piped_input()) return path.value_or("-");
  std::string recording(kDefaultRecording);
  if (::access(recording.c_str(), F_OK) != 0) {
    throw Error(
        "no log given, and there is no {} here. Name a file, pipe one in, or run `memlog record -- python train.py`.",
        recording);
  }
  tell_user("reading " + recording);
  return recording;
}

Choices<OutputFormat> output_formats() {
  return {{"table", OutputFormat::kTable},
          {"json", OutputFormat::kJson},
          {"csv", OutputFormat::kCsv},
          {"markdown", OutputFormat::kMarkdown}};
}

Choices<const Reader*> input_formats() {
  Choices<const Reader*> choices;
  for (const Reader& reader : all_readers()) choices.push_back({std::string(reader.name), &reader});
  return choices;
}

}  // namespace

// A pipe that delivers nothing must stay an error, so this goes by the kind of file: a terminal and /dev/null are
// devices.
bool has_piped_input() {
  struct stat input {};
  return ::fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

void refuse_typed_input(const std::optional<std::string>& path) {
  if (path == "-" && ::isatty(STDIN_FILENO) != 0) {
    throw Error("no log given. Name a file, as in `memlog summary run.pb`, or pipe one in. --help has examples.");
  }
}

void LogArguments::declare_input(Options& options) {
  declare_step_marker(options, options_.read.step_marker);
  options.pattern("--lines", options_.read.lines,
                  "Read only the matching lines, to pick one process out of a shared log");
  options.choice("--input-format", "FORMAT", options_.read.reader, input_formats(),
                 "Do not tell the format from the content");
  options.flag("--strict", options_.strict, "Refuse input that is cut off or damaged");
}

void LogArguments::declare_reading(Options& options) {
  declare_input(options);
  options.number("--threads", threads_, 1, "Use this many threads (default: the processors, up to 4)");
}

void LogArguments::declare_choice_of_run(Options& options) {
  options.pattern("--step-kernel", options_.steps.step_kernel, "The steps are the calls that run a matching kernel");
  options.number("--run", run_, 1, "Which run of a log that holds several (default: the last)");
  options.number("--process", process_, 1, "Which process of a recording that holds several");
}

void LogArguments::declare(Options& options) {
  declare_choice_of_run(options);
  declare_reading(options);
}

void LogArguments::declare_without_threads(Options& options) {
  declare_choice_of_run(options);
  declare_input(options);
}

LogOptions LogArguments::options() const {
  if (options_.read.step_marker && options_.steps.step_kernel)
    throw Error("give --step-marker or --step-kernel, not both.");
  LogOptions given = options_;
  given.run = run_;
  given.process = process_;
  return given;
}

unsigned LogArguments::thread_count() const {
  // Beyond this the replay, which is sequential, sets the pace.
  constexpr int kUsefulThreads = 4;
  constexpr size_t kMostThreads = 64;
  if (threads_) return static_cast<unsigned>(std::min(*threads_, kMostThreads));
  cpu_set_t allowed{};
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kUsefulThreads;
  return static_cast<unsigned>(std::clamp(CPU_COUNT(&allowed), 1, kUsefulThreads));
}

LogPtr LogArguments::open(const std::optional<std::string>& path, size_t side_by_side) const {
  auto log = std::make_shared<Log>(Log{checked_path(path), options()});
  log->options.read.threads = std::max(1U, thread_count() / static_cast<unsigned>(side_by_side));
  if (side_by_side == 1) log->begin_progress = begin_progress_bar;
  return log;
}

std::vector<std::optional<std::string>> paths_or_stdin(const std::vector<std::string>& paths) {
  if (std::ranges::count(paths, "-") > 1) {
    throw Error("standard input can be read only once. Name the other logs as files.");
  }
  if (paths.empty()) return {std::nullopt};
  return {paths.begin(), paths.end()};
}

std::string output_path(const std::optional<std::string>& path, const Log& log) {
  std::string output = path.value_or("-");
  if (log.input.is_same_file(output == "-" ? "/dev/stdout" : output)) {
    throw Error("{} is the input. Write to another file.", log.input.name());
  }
  return output;
}

void FormatOptions::declare(Options& options) {
  options.choice("--format", "FORMAT", chosen, output_formats(),
                 "The output format (default: $MEMLOG_FORMAT, or table)");
  options.add("--json", "", "Short for --format json",
              [this](const std::string& /*value*/) { chosen = OutputFormat::kJson; });
}

OutputFormat FormatOptions::format() const {
  if (chosen) return *chosen;
  const std::string preferred(environment_variable("MEMLOG_FORMAT"));
  if (preferred.empty()) return OutputFormat::kTable;
  try {
    return choose(preferred, output_formats());
  } catch (const Error& error) {
    throw Error("MEMLOG_FORMAT: {}", error.what());
  }
}

void FormatOptions::print(const Answer& answer) const {
  Output output("-");
  write_document(to_document(answer), format(), screen_of(STDOUT_FILENO), output);
  output.commit();
  print_serious_warnings(answer.warnings);
  if (format() == OutputFormat::kTable) print_notes(answer.warnings);
}

void declare_file(Options& options, std::optional<std::string>& path) {
  options.text("FILE", "", path, "The log; - for standard input (default: what is piped in, or else run.pb)");
}

void declare_files(Options& options, std::vector<std::string>& paths) {
  options.texts("FILE", "", paths,
                "The logs, one for each worker; - for standard input (default: what is piped in, or else run.pb)");
}

void declare_output(Options& options, std::optional<std::string>& path, std::string help) {
  options.text("--output", "FILE", path, std::move(help)).alias = "-o";
}

void declare_max_size(Options& options, std::optional<Bytes>& size, std::string help) {
  options.add("--max-size", "SIZE", std::move(help), [&size](const std::string& typed) {
    // Any less is more likely a size without its unit.
    constexpr Bytes kLeast = 16 * kKiB;
    size = typed == "unlimited" ? kMaxBytes : size_from_text(typed);
    if (*size < kLeast)
      throw Error("{} is too small. Give {} or more, or `unlimited`.", format_size(*size), format_size(kLeast));
  });
}

void declare_step_marker(Options& options, std::optional<Pattern>& marker) {
  options.pattern("--step-marker", marker,
                  "A step begins at each matching line of the program's output; the first group is its number");
}

void declare_allocator(Options& options, std::optional<std::string>& allocator) {
  options.add("--allocator", "NAME", "Only this allocator",
              [&allocator](const std::string& typed) { allocator = logged_allocator_name(typed); });
}

void declare_kernel(Options& options, std::optional<Pattern>& kernel) {
  options.pattern("--kernel", kernel, "Only the buffers whose kernel or later name matches");
}

void declare_step(Options& options, Filters& filters, const std::string& purpose) {
  options.text("--step", "STEP", filters.step, purpose + ": a number, a step id, or a range such as 10..20");
  options.pattern("--phase", filters.phase, "The same for the phases whose name or source matches, such as validation");
}

void declare_filters(Options& options, Filters& filters) {
  declare_step(options, filters, "Only this step");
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

void declare_failure_choice(Options& options, FailureChoice& choice, std::string number_help) {
  options.number("--failure", choice.number, 1, std::move(number_help));
  declare_allocator(options, choice.allocator);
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
