#include "log_file.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "console.h"

namespace mlog {
namespace {

std::string checked_path(const std::optional<std::string>& path) {
  if (path.value_or("-") == "-" && ::isatty(STDIN_FILENO) != 0) {
    throw Error("no log given. Name a file, as in `memlog summary run.pb`, or pipe one in. --help has examples.");
  }
  return path.value_or("-");
}

// Passes everything on, and keeps the defects.
class DefectCollector final : public RecordSink {
 public:
  explicit DefectCollector(RecordSink& next) : next_(next) {}

  void on_records(std::span<const Record> records) override { next_.on_records(records); }
  void on_notice(Notice notice) override {
    if (const auto* defect = std::get_if<Defect>(&notice)) add_defect(warnings_, *defect);
    if (std::holds_alternative<CaptureStart>(notice)) unfinished_capture_ = true;
    if (const auto* end = std::get_if<CaptureEnd>(&notice)) unfinished_capture_ = end->signal != 0;
    next_.on_notice(std::move(notice));
  }

  Warnings warnings() const {
    Warnings all = warnings_;
    if (unfinished_capture_ && !has(all, Anomaly::kTruncated))
      all.push_back({Anomaly::kTruncated, 1, "the recorded job did not finish"});
    return all;
  }

 private:
  RecordSink& next_;
  Warnings warnings_;
  bool unfinished_capture_ = false;
};

}  // namespace

LogFile::LogFile(const std::optional<std::string>& path, const LogOptions& options)
    : path_(checked_path(path)),
      input_(path_),
      options_{options.read, {.steps = options.steps}, options.run},
      strict_(options.strict) {
  if (options.read.step_marker && options.steps.step_kernel)
    throw Error("give --step-marker or --step-kernel, not both.");
  options_.read.threads = options.thread_count();
}

void LogFile::share_machine_with(size_t log_count) {
  options_.read.threads = std::max(1U, options_.read.threads / static_cast<unsigned>(log_count));
  show_progress_ = log_count == 1;
}

Warnings LogFile::read(RecordSink& sink) {
  ProgressBar progress(show_progress_);
  DefectCollector collector(sink);
  const ReadResult result =
      read_log(input_.open(std::bind_front(&ProgressBar::update, &progress)), input_.name(), options_.read, collector);
  require(result, Needs::kRecordsOrFailures);
  refuse_damage_if_strict(collector.warnings());
  return collector.warnings();
}

Subject LogFile::replay(LedgerOptions ledger, Needs needs) {
  ProgressBar progress(show_progress_);
  ReplayOptions options = options_;
  ledger.steps = options_.ledger.steps;
  options.ledger = std::move(ledger);
  Run run = mlog::replay(input_.open(std::bind_front(&ProgressBar::update, &progress)), input_.name(), options, names_);
  require(run.input, needs);
  refuse_damage_if_strict(run.warnings);
  if (const std::optional<Pattern>& kernel = options_.ledger.steps.step_kernel; kernel && run.steps.list.empty()) {
    throw Error("no call runs a kernel that matches '{}'. `memlog kernels` lists them.", kernel->expression());
  }
  if (options_.read.step_marker && run.input.format != InputFormat::kText && run.steps.source != StepSource::kMarkers) {
    run.warnings.push_back({Anomaly::kUnmatchedStepMarker, 1, "this log has no lines for --step-marker to match"});
  }
  return {input_.name(), arguments(), std::move(run)};
}

Subject LogFile::replay_again(const Subject& first, LedgerOptions ledger) {
  // Named outright, the run is the only one that the observers see.
  const std::optional<int64_t> asked_for = std::exchange(options_.run, first.run.number);
  Subject again = replay(std::move(ledger), Needs::kAnyLog);
  options_.run = asked_for;
  again.arguments = first.arguments;
  again.run.warnings = first.run.warnings;
  return again;
}

void LogFile::require(const ReadResult& result, Needs needs) const {
  if (needs == Needs::kAnyLog ? !result.is_log : result.empty()) throw Error("{}", result.explanation_if_empty);
  if (needs == Needs::kRecords && result.memory_records + result.trace_events == 0) {
    throw Error("{} has the allocator's out-of-memory messages but no memory records. Run `memlog oom {}`.",
                input_.name(), shell_word(path_));
  }
}

void LogFile::refuse_damage_if_strict(const Warnings& warnings) const {
  const auto damage = std::ranges::find(warnings, Severity::kIncomplete, &Warning::severity);
  if (strict_ && damage != warnings.end()) {
    throw Error("{}: {}. Leave out --strict to use the rest.", input_.name(), damage->detail);
  }
}

std::string LogFile::output_path(const std::optional<std::string>& path, bool binary) const {
  std::string output = path.value_or("-");
  if (input_.is_same_file(output == "-" ? "/dev/stdout" : output))
    throw Error("{} is the input. Write to another file.", input_.name());
  if (binary) refuse_terminal(output);
  return output;
}

std::string LogFile::arguments() const {
  std::string text = path_ == "-" ? "FILE" : shell_word(path_);
  for (const auto& [option, pattern] :
       {std::pair("--step-marker", options_.read.step_marker), std::pair("--lines", options_.read.lines),
        std::pair("--step-kernel", options_.ledger.steps.step_kernel)}) {
    if (pattern) text += fmt::format(" {} {}", option, shell_word(pattern->expression()));
  }
  return options_.run ? fmt::format("{} --run {}", text, *options_.run) : text;
}

std::vector<std::optional<std::string>> paths_or_stdin(const std::vector<std::string>& paths) {
  if (std::ranges::count(paths, "-") > 1)
    throw Error("standard input can be read only once. Name the other logs as files.");
  if (paths.empty()) return {std::nullopt};
  return {paths.begin(), paths.end()};
}

std::string shell_word(std::string_view word) {
  static const Pattern plain(R"(^[\w./:=+@%,-]+$)");
  if (plain.found_in(word)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace mlog
