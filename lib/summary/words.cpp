#include "summary/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "answer/labels.h"
#include "forecast/measured_run.h"
#include "forecast/words.h"
#include "kernels/words.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"
#include "session/session.h"
#include "steps/step_table.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

struct AllocatorRow {
  const FileSummary* file;
  AllocatorId id;
  int64_t allocations = 0;
  Bytes allocated = 0;

  const Account& account() const { return file->log->run.accounts[id]; }
  const Steps& steps() const { return file->log->run.steps; }
};

// The counts come from the kernels' totals, which the filters have limited.
void add_allocator_rows(std::vector<AllocatorRow>& rows, const FileSummary& file) {
  std::vector<KernelRow> sums(file.log->run.accounts.all.size());
  for (const KernelRow& kernel : *file.kernels) {
    sums[kernel.allocator.index].allocations += kernel.allocations - kernel.block_parts;
    sums[kernel.allocator.index].allocated += kernel.allocated;
  }
  for (const AllocatorId id : file.selection.allocators()) {
    rows.push_back({&file, id, sums[id.index].allocations, sums[id.index].allocated});
  }
}

// Scaled from zero, so that a level run looks level.
Value sparkline(const AllocatorRow& row) {
  constexpr size_t kWidth = 24;
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<SpanFigures> figures = figures_by_step(row.steps(), row.account());
  std::vector<Bytes> peaks;
  for (StepIndex step = 0; step < figures.size(); ++step) {
    if (row.file->selection.has_step(step)) peaks.push_back(figures[step].peak);
  }
  if (peaks.size() < 2 || !row.account().has_buffers || row.account().is_lower_bound) return {};
  std::vector<Bytes> bars(std::min(kWidth, peaks.size()));
  for (size_t i = 0; i < peaks.size(); ++i) {
    Bytes& bar = bars[i * bars.size() / peaks.size()];
    bar = std::max(bar, peaks[i]);
  }
  const auto top = static_cast<double>(std::max<Bytes>(1, std::ranges::max(bars)));
  std::string line;
  for (const Bytes bar : bars) {
    const auto height = static_cast<size_t>(static_cast<double>(bar) / top * kBars.size());
    line += kBars.at(std::min(height, kBars.size() - 1));
  }
  return line;
}

// A word, since a column in which nothing is known would be left out.
Value peak_for_people(const AllocatorRow& row) {
  if (!row.account().has_buffers || row.account().is_lower_bound) return std::string("unknown");
  return Size{row.account().peak.bytes};
}

Value peak_step_value(const AllocatorRow& row) {
  return maybe<int64_t>(row.steps().number_of(peak_step(row.account(), row.steps())));
}

Value peak_step_for_people(const AllocatorRow& row) {
  if (row.account().is_lower_bound) return {};
  const bool has_peak = row.account().known_peak().value_or(0) > 0;
  if (has_peak && !row.steps().list.empty() && !peak_step(row.account(), row.steps())) return std::string("set-up");
  return peak_step_value(row);
}

std::optional<PeakMakeUp> make_up_of(const FileSummary& file) {
  const Run& run = file.log->run;
  const Selection& selection = file.selection;
  if (selection.allocators().empty()) return std::nullopt;
  const Account& account = run.accounts[selection.allocators().front()];
  if (account.peak.bytes == 0 || account.is_lower_bound) return std::nullopt;
  const bool has_all_leaks = !selection.limits_steps() && !selection.limits_kernels();
  const RoleJudge judge = has_all_leaks ? role_judge_of(run, file.leaks) : role_judge_of(run);
  Composition composition = composition_of_peak(run, selection.allocators().front(), judge);
  std::vector<std::string> advice = advice_on_size(composition, run, judge);
  return PeakMakeUp{std::move(composition), std::move(advice)};
}

}  // namespace

std::optional<Bytes> FileSummary::peak() const {
  std::optional<Bytes> highest;
  for (const AllocatorId id : selection.allocators()) highest = std::max(highest, log->run.accounts[id].known_peak());
  return highest;
}

FileSummary summarize(const ReplayedLog& log, const Selection& selection, std::vector<KernelRow> totals) {
  std::ranges::stable_sort(totals, std::greater(), &KernelRow::at_peak);
  const Run& run = log.run;
  FileSummary summary{&log, selection, share_rows(std::move(totals)), leaks_of(run, selection), failures_of(run)};
  summary.make_up = make_up_of(summary);
  // A filter leaves out a part of the growth, and a job that has failed needs no forecast.
  if (!selection.limits_kernels() && summary.failures.empty()) {
    summary.forecast = forecast_leak(summary.leaks, log.names(), run.steps, run.accounts, std::nullopt);
  }
  return summary;
}

TablePtr summary_allocators_table(std::span<const FileSummary> files, bool name_files) {
  constexpr size_t kAllocatorsOnScreen = 10;
  using Row = AllocatorRow;
  std::vector<Row> rows;
  for (const FileSummary& file : files) add_allocator_rows(rows, file);
  // The allocator's own figure is for the whole run.
  const bool whole_run = !files.front().selection.limits_steps();
  Columns<Row> columns{
      {"name", "ALLOCATOR", [](const Row& row) { return allocator_name(row.file->log->names()[row.id]); }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.account().known_peak()); }},
      {"", "PEAK", peak_for_people},
      {"peak_step", "", peak_step_value},
      {"", "AT STEP", peak_step_for_people},
      {"", "PEAK BY STEP", sparkline},
      {"reported_peak_bytes", shown_if(whole_run, "REPORTED PEAK"),
       [](const Row& row) { return maybe<Size>(row.account().reported_peak_bytes()); }},
      {"allocations", "ALLOCATIONS", [](const Row& row) { return Count{row.allocations}; }, kAddsUp},
      {"allocated_bytes", "ALLOCATED", [](const Row& row) { return Size{row.allocated}; }},
      {"estimated", "", [](const Row& row) { return row.account().totals.estimated_sizes > 0; }},
  };
  if (name_files) {
    columns.push_back({"file", "", [](const Row& row) { return row.file->log->name; }});
    columns.push_back({"process", "", [](const Row& row) { return maybe<int64_t>(row.file->log->process()); }});
  }
  return make_table(std::move(rows), std::move(columns), {.on_screen = kAllocatorsOnScreen});
}

TablePtr top_kernels_table(const FileSummary& file, const RowOptions& rows, size_t top) {
  return make_table(file.kernels,
                    kernel_columns(file.log->names(), file.log->run.accounts, GroupBy::kKernel, KernelDetail::kBrief),
                    {rows.sort, rows.top.value_or(top)});
}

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
      {"pid", "", [](const Row& row) { return maybe<int64_t>(row.run().agent.pid); }},
      {"loop_source", "",
       [](const Row& row) { return unless_empty(row.run().steps.agent_loop.value_or(AgentLoop{}).source); }},
      {"host", "", [](const Row& row) { return host_value(row.host); }},
      {"cause", "", [](const Row& row) { return cause_value(row.cause); }},
      {"roles", "", roles_value},
      {"layers", "", layers_value},
      {"batch_size", "",
       [](const Row& row) { return maybe<int64_t>(batch_size_of(row.run().agent, row.run().steps)); }},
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
  if (needs_marker && run.agent.has_agent) command += R"( --step-marker '^step (\d+)')";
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
