#include "view/summary_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "tf/allocators.h"
#include "view/failure_words.h"
#include "view/leak_words.h"
#include "view/oom_view.h"
#include "view/run_words.h"

namespace mlog {
namespace {

constexpr size_t kTopKernels = 10;
constexpr size_t kTopKernelsOnScreen = 5;

// A pasted crash, say: there is nothing to sum up but the failures.
bool has_only_failures(const Run& run) { return run.accounts.reported.empty() && run.input.has_failures; }

FileWarnings warnings_of(const FileSummary& file) {
  FileWarnings warnings = warnings_about(file.log->run.warnings, file.selection);
  add_warnings(warnings, file.leaks.warnings);
  if (has_only_failures(file.log->run)) {
    for (const Diagnosis& failure : file.failures) add_warnings(warnings, failure.warnings);
  }
  return warnings;
}

// One object of the JSON. At the top level, the leak may be another file's.
struct SummaryRow {
  const FileSummary* file;
  std::optional<Bytes> leaked;

  const Run& run() const { return file->log->run; }
};

Value loop_kernel_value(const SummaryRow& row) {
  const std::optional<Function>& loop = row.run().steps.loop;
  if (!loop) return {};
  return row.file->log->names()[loop->sample];
}

Value exit_status_value(const SummaryRow& row) {
  const std::optional<Capture>& capture = row.run().capture;
  if (!capture || !capture->end) return {};
  return int64_t{capture->end->shell_status()};
}

Columns<SummaryRow> summary_columns(const RowOptions& rows) {
  using Row = SummaryRow;
  return {
      {"file", "", [](const Row& row) { return row.file->log->name; }},
      {"records", "", [](const Row& row) { return Count{row.run().input.memory_records}; }},
      {"trace_events", "", [](const Row& row) { return Count{row.run().input.trace_events}; }},
      {"step_count", "", [](const Row& row) { return Count{std::ssize(row.run().steps.list)}; }},
      {"step_source", "", [](const Row& row) { return step_source_name(row.run().steps.source); }},
      {"loop_kernel", "", loop_kernel_value},
      {"run_count", "", [](const Row& row) { return Count{row.run().run_count}; }},
      {"truncated", "", [](const Row& row) { return row.run().truncated(); }},
      {"exit_status", "", exit_status_value},
      {"leaked_bytes", "", [](const Row& row) { return maybe<Size>(row.leaked); }},
      {"allocators", "", [](const Row& row) { return summary_allocators_table(std::span(row.file, 1), false); }},
      {"top_kernels", "", [rows](const Row& row) { return top_kernels_table(*row.file, rows, kTopKernels); }},
      {"failures", "", [](const Row& row) { return failures_table(row.file->log->names(), row.file->failures, {}); }},
  };
}

TablePtr summarized_files_table(std::span<const FileSummary> files, const RowOptions& rows) {
  std::vector<SummaryRow> each;
  each.reserve(files.size());
  for (const FileSummary& file : files) each.push_back({&file, file.leaks.leaked_bytes});
  Columns<SummaryRow> columns = summary_columns(rows);
  columns.push_back({"warnings", "", [](const SummaryRow& row) { return warnings_table(warnings_of(*row.file)); }});
  return make_table(std::move(each), std::move(columns));
}

bool has_pile_in_doubt(const Leaks& leaks) {
  return doubt_if<doubt::UnclearRise>(leaks.doubt) != nullptr ||
         doubt_if<doubt::PileAfterLastStep>(leaks.doubt) != nullptr;
}

std::string command_after_summary(const FileSummary& file) {
  const ReplayedLog& log = *file.log;
  const Run& run = log.run;
  if (!file.failures.empty()) return log.command("oom");
  if (file.leaks.leaked_bytes > 0 || has_pile_in_doubt(file.leaks)) {
    return log.command("leaks");
  }
  const bool is_blind =
      has_warning(run.warnings, Anomaly::kLowCoverage) || has_warning(run.warnings, Anomaly::kUnsizedGrowth);
  const bool needs_marker = run.steps.list.empty() || run.steps.cover_little;
  if (!is_blind && !needs_marker) return log.command("peak");

  std::string command = "memlog record -o run.pb";
  const std::vector<AllocatorId>& allocators = run.accounts.reported;
  if (allocators.size() == 1 && allocator_traits(log.names()[allocators.front()]).on_cpu) command += " --cpu-bfc";
  if (needs_marker) command += R"( --step-marker '^step (\d+)')";
  return command + " -- python train.py";
}

void summarize_on_page(Page& page, const FileSummary& file, const RowOptions& rows) {
  const ReplayedLog& log = *file.log;
  const Run& run = log.run;
  if (has_only_failures(run)) return explain_failures(page, log, file.failures, rows, 1);
  if (!file.failures.empty()) page.add_paragraph(failure_finding(file.failures), Tone::kBad);
  page.add_paragraph(log.name + ": " + describe_log(run), Tone::kTitle);
  if (!run.steps.list.empty()) page.add_line(describe_step_source(run.steps, log.names(), run.input));
  page.add_table(summary_allocators_table({&file, 1}, false));
  page.add_table(top_kernels_table(file, rows, kTopKernelsOnScreen));
  page.add(leak_finding(file.leaks, log.names(), run.accounts, file.selection));
  if (file.leaks.basis == Basis::kAllocations && file.leaks.leaked_bytes != 0) {
    page.add_line(std::string(kJudgedOverAllocations));
  }
  page.add_line(suggest_command(command_after_summary(file)), Tone::kCommand);
}

// A leak is worse than a doubt, and a doubt worse than none.
std::pair<bool, Bytes> leak_rank(const FileSummary& file) {
  return {file.leaks.leaked_bytes != 0, file.leaks.leaked_bytes.value_or(0)};
}

void name_the_worst(Page& page, size_t file_count, const FileSummary& highest, const FileSummary& leakiest) {
  page.add_paragraph(fmt::format("Of {} logs:", file_count), Tone::kTitle);
  if (const std::optional<Bytes> peak = highest.peak()) {
    page.add_line(fmt::format("The highest peak is {}, in {}.", format_size(*peak), highest.log->name));
  }
  const std::optional<Bytes> leaked = leakiest.leaks.leaked_bytes;
  if (!leaked) {
    page.add_line(fmt::format("A leak cannot be ruled out in {}.", leakiest.log->name), Tone::kDoubt);
  } else if (*leaked > 0) {
    page.add_line(fmt::format("The worst leak is {}, in {}.", format_size(*leaked), leakiest.log->name), Tone::kBad);
  } else {
    page.add_line("None leaks.", Tone::kGood);
  }
}

}  // namespace

Answer summary_answer(std::span<const FileSummary> files, const RowOptions& rows) {
  const FileSummary& highest = *std::ranges::max_element(files, {}, &FileSummary::peak);
  const FileSummary& leakiest = *std::ranges::max_element(files, {}, leak_rank);
  const bool several = files.size() > 1;
  Answer answer;
  answer.fields = fields_of(SummaryRow{&highest, leakiest.leaks.leaked_bytes}, summary_columns(rows));
  answer.fields.emplace_back("files", summarized_files_table(files, rows));
  answer.csv = summary_allocators_table(files, true);
  for (const FileSummary& file : files) {
    summarize_on_page(answer.page, file, rows);
    for (const FileWarning& own : warnings_of(file)) {
      answer.warnings.push_back({own.warning, shown_if(several, file.log->name)});
    }
  }
  if (several) name_the_worst(answer.page, files.size(), highest, leakiest);
  return answer;
}

}  // namespace mlog
