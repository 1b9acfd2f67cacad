#include "log_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "answer/warning_words.h"
#include "base/error.h"
#include "base/text.h"
#include "console.h"
#include "formats/read_log.h"
#include "replay/defects.h"

namespace mlog {
namespace {

// A pipe that delivers nothing must stay an error, so this goes by the kind of file: a terminal and /dev/null are
// devices.
bool has_piped_input() {
  struct stat input {};
  return ::fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

std::string checked_path(const std::optional<std::string>& path) {
  if (path == "-" && ::isatty(STDIN_FILENO) != 0) {
    throw Error("no log given. Name a file, as in `memlog summary run.pb`, or pipe one in. --help has examples.");
  }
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

std::string pattern_argument(std::string_view option, const std::optional<Pattern>& pattern) {
  if (!pattern) return "";
  return fmt::format(" {} {}", option, shell_word(pattern->expression()));
}

}  // namespace

LogFile::LogFile(const std::optional<std::string>& path, const LogOptions& options)
    : path_(checked_path(path)),
      input_(path_),
      options_{.read = options.read, .steps = options.steps, .run = options.run, .process = options.process},
      strict_(options.strict) {
  if (options.read.step_marker && options.steps.step_kernel) {
    throw Error("give --step-marker or --step-kernel, not both.");
  }
  options_.read.threads = options.thread_count();
}

void LogFile::share_machine_with(size_t log_count) {
  options_.read.threads = std::max(1U, options_.read.threads / static_cast<unsigned>(log_count));
  show_progress_ = log_count == 1;
}

Warnings LogFile::read(RecordSink& sink) {
  ProgressBar progress(show_progress_);
  DefectWatch watch(sink);
  const ReadResult result =
      read_log(input_.open(std::bind_front(&ProgressBar::update, &progress)), input_.name(), options_.read, watch);
  require(result, Needs::kRecordsOrFailures);
  refuse_damage_if_strict(watch.warnings());
  return watch.warnings();
}

ReplayedLog LogFile::replay(BookOptions books, Needs needs) {
  ReplayOptions options = options_;
  options.books = std::move(books);
  Run run = replay_run(options);
  if (options_.process > run.process_count) {
    throw Error("there is no process {}: {} holds {}.", options_.process.value_or(0), input_.name(), run.process_count);
  }
  const bool picked_a_process = !options_.process && run.process > 1;
  if (options_.run > run.run_count && !picked_a_process) {
    throw Error("there is no run {}: {} holds {}.", options_.run.value_or(0), input_.name(),
                count_of(run.run_count, "run"));
  }
  return accept(std::move(run), needs);
}

std::vector<ReplayedLog> LogFile::replay_processes(const BooksForProcess& books_for, Needs needs) {
  std::vector<ReplayedLog> logs;
  if (options_.process || options_.run) {
    logs.push_back(replay(books_for(1), needs));
    return logs;
  }
  for (Run& run : replay_runs(books_for)) logs.push_back(accept(std::move(run), needs));
  return logs;
}

ReplayedLog LogFile::replay_process_with_most(const std::function<Bytes(const Run&)>& measure) {
  if (options_.process || options_.run) return replay();
  std::vector<Run> runs = replay_runs([](int64_t) { return BookOptions{}; });
  if (runs.size() == 1) return accept(std::move(runs.front()), Needs::kRecords);
  std::vector<Bytes> amounts;
  std::ranges::transform(runs, std::back_inserter(amounts), measure);
  Run& run = *(runs.rbegin() + (std::max_element(amounts.rbegin(), amounts.rend()) - amounts.rbegin()));
  run.warnings.insert(run.warnings.begin(), {Anomaly::kOtherProcesses, run.process_count});
  return accept(std::move(run), Needs::kRecords);
}

ReplayedLog LogFile::accept(Run run, Needs needs) const {
  require(run.input, needs);
  refuse_damage_if_strict(run.warnings);
  if (const std::optional<Pattern>& kernel = options_.steps.step_kernel; kernel && run.steps.list.empty()) {
    throw Error("no call runs a kernel that matches '{}'. `memlog kernels` lists them.", kernel->expression());
  }
  if (options_.read.step_marker && !run.input.has_lines && run.steps.source != StepSource::kMarkers) {
    run.warnings.push_back({Anomaly::kUnmatchedStepMarker, 1, seen::NoLines{}});
  }
  return {input_.name(), arguments(run), std::move(run)};
}

ReplayedLog LogFile::replay_again(const ReplayedLog& first, BookOptions books) {
  // Named outright, the run is the only one that the observers see.
  Run run = replay_run({options_.read, options_.steps, std::move(books), first.run.number, first.run.process});
  run.warnings = first.run.warnings;
  run.is_picked = first.run.is_picked;
  return {first.name, first.arguments, std::move(run)};
}

Run LogFile::replay_run(const ReplayOptions& options) {
  ProgressBar progress(show_progress_);
  return mlog::replay(input_.open(std::bind_front(&ProgressBar::update, &progress)), input_.name(), options, names_);
}

std::vector<Run> LogFile::replay_runs(const BooksForProcess& books_for) {
  ProgressBar progress(show_progress_);
  return mlog::replay_processes(input_.open(std::bind_front(&ProgressBar::update, &progress)), input_.name(), options_,
                                names_, books_for);
}

void LogFile::require(const ReadResult& result, Needs needs) const {
  if (needs == Needs::kAnyLog && result.is_log) return;
  if (result.empty()) throw Error("{}", result.explanation_if_empty);
  if (needs == Needs::kRecords && !result.shows_memory()) {
    throw Error(
        "{} has messages about running short of memory, but no memory records. Run `memlog oom {}`, or record "
        "the job with `memlog record -- python train.py`.",
        input_.name(), shell_word(path_));
  }
}

void LogFile::refuse_damage_if_strict(const Warnings& warnings) const {
  const Warning* damage = find_lost_input(warnings);
  if (strict_ && damage != nullptr) {
    throw Error("{}: {}. Leave out --strict to use the rest.", input_.name(), warning_detail(*damage));
  }
}

std::string LogFile::output_path(const std::optional<std::string>& path) const {
  std::string output = path.value_or("-");
  if (input_.is_same_file(output == "-" ? "/dev/stdout" : output)) {
    throw Error("{} is the input. Write to another file.", input_.name());
  }
  return output;
}

std::string LogFile::arguments(const Run& run) const {
  std::string text = path_in_command(path_);
  text += pattern_argument("--step-marker", options_.read.step_marker);
  text += pattern_argument("--lines", options_.read.lines);
  text += pattern_argument("--step-kernel", options_.steps.step_kernel);
  if (run.process_count > 1) text += fmt::format(" --process {}", run.process);
  if (run.is_picked) text += fmt::format(" --run {}", run.number);
  return text;
}

std::vector<std::optional<std::string>> paths_or_stdin(const std::vector<std::string>& paths) {
  if (std::ranges::count(paths, "-") > 1) {
    throw Error("standard input can be read only once. Name the other logs as files.");
  }
  if (paths.empty()) return {std::nullopt};
  return {paths.begin(), paths.end()};
}

}  // namespace mlog
