#include "view/summary_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

#include "analyze/forecast/measured_run.h"
#include "tf/allocators.h"
#include "view/failure_words.h"
#include "view/forecast_words.h"
#include "view/host_words.h"
#include "view/leak_words.h"
#include "view/name_words.h"
#include "view/oom_view.h"
#include "view/role_words.h"
#include "view/run_words.h"

namespace mlog {
namespace {

constexpr size_t kTopKernels = 10;
constexpr size_t kTopKernelsOnScreen = 5;

// A pasted crash, say: there is nothing to sum up but the failures.
bool has_only_failures(const Run& run) { return run.accounts.reported.empty() && run.input.has_failures; }

// One object of the JSON. At the top level, each leak may be another file's.
struct SummaryRow {
  const FileSummary* file;
  std::optional<Bytes> leaked;
  std::optional<HostGrowth> host;
  std::optional<Cause> cause;
  std::optional<int64_t> fails_at_step;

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

Value roles_value(const SummaryRow& row) {
  if (!row.file->make_up) return {};
  return roles_table(row.file->make_up->composition);
}

Value layers_value(const SummaryRow& row) {
  if (!row.file->make_up) return {};
  return layers_table(row.file->make_up->composition);
}

std::optional<int64_t> step_of_failure(const FileSummary& file) {
  return file.forecast.value_or(LeakForecast{}).fails_at_step;
}

Columns<SummaryRow> summary_columns(const RowOptions& rows) {
  using Row = SummaryRow;
  return {
      {"file", "", [](const Row& row) { return row.file->log->name; }},
      {"records", "", [](const Row& row) { return Count{row.run().input.memory_records}; }},
      {"trace_events", "", [](const Row& row) { return Count{row.run().input.trace_events}; }},
      {"step_count", "", [](const Row& row) { return Count{std::ssize(row.run().steps.list)}; }},
      {"step_source", "", [](const Row& row) { return step_source_name(row.run().steps); }},
      {"loop_kernel", "", loop_kernel_value},
      {"run_count", "", [](const Row& row) { return Count{row.run().run_count}; }},
      {"truncated", "", [](const Row& row) { return row.run().truncated(); }},
      {"exit_status", "", exit_status_value},
      {"leaked_bytes", "", [](const Row& row) { return maybe<Size>(row.leaked); }},
      {"allocators", "", [](const Row& row) { return summary_allocators_table(std::span(row.file, 1), false); }},
      {"top_kernels", "", [rows](const Row& row) { return top_kernels_table(*row.file, rows, kTopKernels); }},
      {"failures", "", [](const Row& row) { return failures_table(*row.file->log, row.file->failures, {}); }},
      {"process", "", [](const Row& row) { return maybe<int64_t>(row.file->log->process()); }},
      {"pid", "", [](const Row& row) { return maybe<int64_t>(row.run().inside.pid); }},
      {"loop_source", "",
       [](const Row& row) { return unless_empty(row.run().steps.agent_loop.value_or(AgentLoop{}).source); }},
      {"host", "", [](const Row& row) { return host_value(row.host); }},
      {"cause", "", [](const Row& row) { return cause_value(row.cause); }},
      {"roles", "", roles_value},
      {"layers", "", layers_value},
      {"batch_size", "",
       [](const Row& row) { return maybe<int64_t>(batch_size_of(row.run().inside, row.run().steps)); }},
      {"fails_at_step", "", [](const Row& row) { return maybe<int64_t>(row.fails_at_step); }},
  };
}

TablePtr summarized_files_table(std::span<const FileSummary> files, const RowOptions& rows) {
  std::vector<SummaryRow> each;
  each.reserve(files.size());
  for (const FileSummary& file : files)
    each.push_back({&file, file.leaks.leaked_bytes, file.leaks.host, file.leaks.cause, step_of_failure(file)});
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
  if (file.leaks.leaked_bytes > 0 || file.leaks.host_climbs() || has_pile_in_doubt(file.leaks)) {
    return log.command("leaks");
  }
  const bool is_blind =
      has_warning(run.warnings, Anomaly::kLowCoverage) || has_warning(run.warnings, Anomaly::kUnsizedGrowth);
  const bool needs_marker = !run.steps.cover_run();
  if (!is_blind && !needs_marker) return log.command("peak");

  std::string command = "memlog record";
  // The agent finds most loops by itself.
  if (needs_marker && run.inside.has_agent) command += R"( --step-marker '^step (\d+)')";
  return command + " -- python train.py";
}

// The layers, where the job has any. The options that pick or order rows are about kernels.
void add_top_holders(Page& page, const FileSummary& file, const RowOptions& rows) {
  const bool asks_for_kernels = rows.sort || rows.top || file.selection.limits_kernels();
  if (file.make_up && file.make_up->composition.has_layers() && !asks_for_kernels) {
    return page.add_table(layers_table(file.make_up->composition, kTopKernelsOnScreen));
  }
  const TablePtr kernels = top_kernels_table(file, rows, kTopKernelsOnScreen);
  page.add_table(kernels);
  if (const auto note = explain_unnamed(*kernels, file.log->run)) page.add_paragraph(*note);
}

void summarize_on_page(Page& page, const FileSummary& file, const RowOptions& rows) {
  const ReplayedLog& log = *file.log;
  const Run& run = log.run;
  if (has_only_failures(run)) {
    explain_failures(page, log, file.failures, rows, 1);
    if (!file.failures.empty()) return;
    page.add_paragraph("It has no memory records to sum up.");
    return page.add_line(suggest_command("memlog record -- python train.py"), Tone::kCommand);
  }
  if (!file.failures.empty()) page.add_paragraph(failure_finding(file.failures, log.names()), Tone::kBad);
  page.add_paragraph(log.title() + ": " + describe_log(run), Tone::kTitle);
  if (!run.steps.list.empty()) page.add_line(describe_step_source(run.steps, log.names(), run.input));
  page.add_table(summary_allocators_table({&file, 1}, false));
  describe_make_up(page, file);
  if (file.leaks.host) page.add({describe_host_peak(*file.leaks.host), Tone::kPlain, file.make_up.has_value()});
  add_top_holders(page, file, rows);
  add_leak_verdict(page, file);
  add_best_saving(page, file);
  page.add_line(suggest_command(command_after_summary(file)), Tone::kCommand);
}

// A leak is worse than a doubt, and a doubt worse than none.
std::pair<bool, Bytes> leak_rank(const FileSummary& file) {
  return {file.leaks.leaked_bytes != 0, file.leaks.leaked_bytes.value_or(0)};
}

// The same for the process's other memory. Of two that are level, the larger.
std::tuple<bool, bool, Bytes, Bytes> host_rank(const FileSummary& file) {
  const HostGrowth host = file.leaks.host.value_or(HostGrowth{.verdict = Verdict::kStable});
  return {file.leaks.host_grows(), host.verdict == Verdict::kUndecided, host.bytes_per_step().value_or(0),
          host.peak_rss};
}

struct Worst {
  const FileSummary& highest;
  const FileSummary& leakiest;
  const FileSummary& on_host;
};

void name_the_worst(Page& page, std::span<const FileSummary> files, const Worst& worst) {
  const bool has_processes =
      std::ranges::any_of(files, [](const FileSummary& file) { return file.log->run.process_count > 1; });
  page.add_paragraph(fmt::format("Of {} {}:", files.size(), has_processes ? "processes" : "logs"), Tone::kTitle);
  const bool is_known = std::ranges::none_of(worst.highest.log->run.accounts.all, &Account::is_lower_bound);
  if (const std::optional<Bytes> peak = worst.highest.peak(); peak && is_known) {
    page.add_line(fmt::format("The highest peak is {}, in {}.", format_size(*peak), worst.highest.log->title()));
  }
  const std::optional<Bytes> leaked = worst.leakiest.leaks.leaked_bytes;
  const std::optional<HostGrowth>& host = worst.on_host.leaks.host;
  const bool host_rises = host && (worst.on_host.leaks.host_grows() || host->is_in_doubt());
  if (!leaked) {
    page.add_line(fmt::format("A leak cannot be ruled out in {}.", worst.leakiest.log->title()), Tone::kDoubt);
  } else if (*leaked > 0) {
    page.add_line(fmt::format("The worst leak is {}, in {}.", format_size(*leaked), worst.leakiest.log->title()),
                  Tone::kBad);
  } else if (!host_rises) {
    page.add_line("None leaks.", Tone::kGood);
  }
  if (host_rises)
    page.add_line(fmt::format("In {}, {}.", worst.on_host.log->title(), describe_host_growth(*host)), Tone::kBad);
}

}  // namespace

FileWarnings warnings_of(const FileSummary& file) {
  FileWarnings warnings = warnings_about(file.log->run.warnings, file.selection);
  add_warnings(warnings, file.leaks.warnings);
  if (has_only_failures(file.log->run)) {
    for (const Diagnosis& failure : file.failures) add_warnings(warnings, failure.warnings);
  }
  return warnings;
}

void describe_make_up(Page& page, const FileSummary& file) {
  if (!file.make_up) return;
  const Composition& composition = file.make_up->composition;
  std::string whose;
  if (file.selection.allocators().size() > 1)
    whose = " of " + short_allocator_name(file.log->names()[composition.allocator]);
  page.add_paragraph(fmt::format("At the peak{}: {}.", whose, describe_roles(composition.bytes)));
  if (const auto reason = explain_other(composition, file.log->run)) page.add_line(*reason);
}

void add_leak_verdict(Page& page, const FileSummary& file) {
  const ReplayedLog& log = *file.log;
  add_findings(page, leak_findings(file.leaks, log.names(), log.run.accounts, file.selection));
  if (step_of_failure(file)) page.add_line(describe_leak_forecast(file.forecast.value(), log.names()), Tone::kBad);
  if (file.leaks.basis == Basis::kAllocations && file.leaks.leaked_bytes != 0) {
    page.add_line(std::string(kJudgedOverAllocations));
  }
}

void add_best_saving(Page& page, const FileSummary& file) {
  // A leak is the thing to mend first.
  if (file.make_up && !file.make_up->advice.empty() && file.leaks.leaked_bytes.value_or(0) == 0 &&
      !file.leaks.host_grows()) {
    page.add_line(file.make_up->advice.front());
  }
}

Answer summary_answer(std::span<const FileSummary> files, const RowOptions& rows) {
  const Worst worst{*std::ranges::max_element(files, {}, &FileSummary::peak),
                    *std::ranges::max_element(files, {}, leak_rank), *std::ranges::max_element(files, {}, host_rank)};
  std::optional<Cause> cause = worst.leakiest.leaks.cause;
  if (!cause) cause = worst.on_host.leaks.cause;
  const bool several = files.size() > 1;
  Answer answer;
  answer.fields = fields_of(SummaryRow{&worst.highest, worst.leakiest.leaks.leaked_bytes, worst.on_host.leaks.host,
                                       cause, step_of_failure(worst.leakiest)},
                            summary_columns(rows));
  answer.fields.emplace_back("files", summarized_files_table(files, rows));
  answer.csv = summary_allocators_table(files, true);
  for (const FileSummary& file : files) {
    summarize_on_page(answer.page, file, rows);
    for (const FileWarning& own : warnings_of(file)) {
      answer.warnings.push_back({own.warning, shown_if(several, file.log->title())});
    }
  }
  if (several) name_the_worst(answer.page, files, worst);
  return answer;
}

}  // namespace mlog
