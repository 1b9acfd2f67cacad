#include "view/summary_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analyze/diagnosis.h"
#include "analyze/step_peaks.h"
#include "base/text.h"
#include "render/json.h"
#include "view/failure_words.h"
#include "view/kernels_view.h"
#include "view/leaks_view.h"
#include "view/oom_view.h"
#include "view/steps_view.h"

namespace mlog {
namespace {

constexpr size_t kTopKernels = 10;
constexpr size_t kTopKernelsOnScreen = 5;
constexpr size_t kAllocatorsOnScreen = 10;

// Scaled from zero, so that a level run looks level.
Value sparkline(const Run& run, const Selection& selection, AllocatorId allocator) {
  constexpr size_t kWidth = 24;
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::vector<SpanFigures> figures = figures_by_step(run, allocator);
  std::vector<Bytes> peaks;
  for (StepIndex step = 0; step < figures.size(); ++step) {
    if (selection.has_step(step)) peaks.push_back(figures[step].peak);
  }
  if (peaks.size() < 2 || !run.account(allocator).has_buffers) return {};
  std::vector<Bytes> bars(std::min(kWidth, peaks.size()));
  for (size_t i = 0; i < peaks.size(); ++i) {
    Bytes& bar = bars[i * bars.size() / peaks.size()];
    bar = std::max(bar, peaks[i]);
  }
  const auto top = static_cast<double>(std::max<Bytes>(1, std::ranges::max(bars)));
  std::string line;
  for (const Bytes bar : bars)
    line += kBars.at(std::min<size_t>(7, static_cast<size_t>(static_cast<double>(bar) / top * 8)));
  return line;
}

TablePtr allocators_table(const Run& run, const Selection& selection, const std::vector<KernelRow>& totals) {
  struct Row {
    AllocatorId id;
    int64_t allocations = 0;
    Bytes allocated = 0;
  };
  std::vector<Row> sums(run.accounts.size());
  for (const KernelRow& kernel : totals) {
    sums[index(kernel.allocator)].allocations += kernel.allocations;
    sums[index(kernel.allocator)].allocated += kernel.allocated;
  }
  std::vector<Row> rows;
  for (const AllocatorId id : selection.allocators())
    rows.push_back({id, sums[index(id)].allocations, sums[index(id)].allocated});
  const auto table = make_table<Row>(
      std::move(rows),
      {{"name", "ALLOCATOR", [&](const Row& row) { return (*run.names)[row.id]; }},
       {"peak_bytes", "", [&](const Row& row) { return maybe<Size>(run.account(row.id).known_peak()); }},
       {"", "PEAK",
        [&](const Row& row) {
          return run.account(row.id).has_buffers ? Value(Size{run.account(row.id).peak})
                                                 : Value(std::string("unknown"));
        }},
       {"peak_step", "AT STEP",
        [&](const Row& row) { return maybe<int64_t>(step_number(run, peak_step(run, row.id))); }},
       {"", "PEAK BY STEP", [&](const Row& row) { return sparkline(run, selection, row.id); }},
       {"reported_peak_bytes", selection.limits_steps() ? "" : "REPORTED PEAK",
        [&](const Row& row) { return maybe<Size>(run.account(row.id).reported_peak); }},
       {"allocations", "ALLOCATIONS", [](const Row& row) { return Count{row.allocations}; }, kAddsUp},
       {"allocated_bytes", "ALLOCATED", [](const Row& row) { return Size{row.allocated}; }},
       {"estimated", "", [&](const Row& row) { return run.account(row.id).estimated_sizes > 0; }}});
  table->show_at_most(kAllocatorsOnScreen);
  return table;
}

Fields summary_fields(const Subject& subject, const Leaks& leaks) {
  constexpr std::array kStepSources{"none", "markers", "session_ids", "main_loop", "step_kernel", "each_call"};

  const Run& run = subject.run;
  const std::optional<CaptureEnd> end = run.capture ? run.capture->end : std::nullopt;
  return {
      {"file", subject.name},
      {"records", Count{run.input.memory_records}},
      {"trace_events", Count{run.input.trace_events}},
      {"step_count", Count{std::ssize(run.steps.list)}},
      {"step_source", std::string(kStepSources.at(static_cast<size_t>(run.steps.source)))},
      {"loop_kernel", run.steps.loop ? Value(subject.names()[run.steps.loop->sample]) : Value()},
      {"run_count", Count{run.run_count}},
      {"truncated", run.truncated()},
      {"exit_status", end ? Value(int64_t{end->shell_status()}) : Value()},
      {"leaked_bytes", maybe<Size>(leaks.leaked_bytes)},
  };
}

TablePtr top_kernels_table(const Run& run, std::vector<KernelRow> totals, const RowOptions& rows) {
  std::ranges::stable_sort(totals, std::greater(), &KernelRow::at_peak);
  const auto table =
      kernels_table(run, std::move(totals), GroupBy::kKernel, {rows.sort, rows.top.value_or(kTopKernels)});
  table->hide("allocations").hide("peak_bytes").hide("temporary_bytes").hide("padding_bytes");
  return table;
}

std::string next_command(const Subject& subject, const Leaks& leaks) {
  const Run& run = subject.run;
  if (!run.failures.empty()) return subject.command("oom");
  if (leaks.leaked_bytes > 0) return subject.command("leaks");
  const bool blind = has(run.warnings, Anomaly::kLowCoverage) || has(run.warnings, Anomaly::kUnsizedGrowth);
  if (!blind && !run.steps.list.empty()) return subject.command("peak");
  const bool on_cpu = run.allocators.size() == 1 && contains(subject.names()[run.allocators.front()], "cpu");
  return fmt::format("memlog record -o run.pb{}{} -- python train.py", on_cpu ? " --cpu-bfc" : "",
                     run.steps.list.empty() ? R"( --step-marker '^step (\d+)')" : "");
}

// A leak is worse than a doubt, and a doubt worse than none.
std::pair<bool, Bytes> leak_rank(const FileSummary& file) { return {file.leaked != 0, file.leaked.value_or(0)}; }

TablePtr files_table(std::span<const FileSummary> files) {
  using Row = const FileSummary*;
  std::vector<Row> rows;
  for (const FileSummary& file : files) rows.push_back(&file);
  std::vector<Column<Row>> columns;
  const Fields& fields = files.front().document.fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    columns.push_back({fields[i].first, "", [i](Row file) { return file->document.fields[i].second; }});
  }
  columns.push_back({"warnings", "", [](Row file) { return warnings_table(file->document.warnings); }});
  return make_table(std::move(rows), std::move(columns));
}

// Each file's allocators, one after another.
TablePtr joined_csv(std::span<const FileSummary> files) {
  using Row = std::pair<const FileSummary*, size_t>;
  std::vector<Row> rows;
  for (const FileSummary& file : files) {
    for (size_t row = 0; row < file.document.csv->size(); ++row) rows.emplace_back(&file, row);
  }
  std::vector<Column<Row>> columns;
  const std::vector<ColumnInfo>& own = files.front().document.csv->columns();
  for (size_t i = 0; i < own.size(); ++i) {
    if (!own[i].key.empty())
      columns.push_back({own[i].key, "", [i](const Row& row) { return row.first->document.csv->cell(row.second, i); }});
  }
  columns.push_back({"file", "", [](const Row& row) { return row.first->name; }});
  return make_table(std::move(rows), std::move(columns));
}

}  // namespace

std::string describe_log(const Run& run) {
  std::vector<std::string> parts{count_of(run.input.memory_records, "record")};
  if (run.input.trace_events > 0) parts.push_back(count_of(run.input.trace_events, "allocator event"));
  parts.push_back(count_of(std::ssize(run.steps.list), "step"));
  if (run.run_count > 1) parts.push_back(fmt::format("run {} of {}", run.number, run.run_count));
  if (run.capture && run.capture->end) {
    const CaptureEnd& end = *run.capture->end;
    parts.push_back(end.signal != 0 ? fmt::format("killed by signal {}", end.signal)
                                    : fmt::format("exit status {}", end.exit_code));
  }
  if (run.truncated()) parts.emplace_back("cut off");
  return join(parts, ", ");
}

FileSummary summarize(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals,
                      const RowOptions& rows) {
  const Run& run = subject.run;
  const Leaks leaks = find_leaks(run, selection);
  FileSummary summary{subject.name, std::nullopt, leaks.leaked_bytes, diagnose_failures(run, {}),
                      begin_document(subject, selection)};
  const std::vector<Diagnosis>& failures = summary.failures;
  for (const AllocatorId id : selection.allocators())
    summary.peak = std::max(summary.peak, run.account(id).known_peak());

  Document& document = summary.document;
  document.warn(leaks.warnings);
  document.fields = summary_fields(subject, leaks);
  document.list("allocators", allocators_table(run, selection, totals));
  const TablePtr kernels = top_kernels_table(run, std::move(totals), rows);
  document.fields.emplace_back("top_kernels", kernels);
  document.fields.emplace_back("failures", failures_table(subject, failures, {}));

  if (run.allocators.empty() && run.input.has_failures) {
    explain_failures(subject, failures, rows, 1, document);
    return summary;
  }
  if (!failures.empty()) document.say(failure_finding(failures), Tone::kBad);
  document.say(subject.name + ": " + describe_log(run), Tone::kTitle);
  if (!run.steps.list.empty()) document.go_on(describe_step_source(run));
  document.show(document.csv);
  document.show(std::make_shared<Table>(Table(*kernels).arrange({.top = rows.top.value_or(kTopKernelsOnScreen)})));
  document.page.emplace_back(leak_finding(run, selection, leaks));
  document.go_on(next_command(subject, leaks), Tone::kCommand);
  return summary;
}

Document summary_document(std::span<const FileSummary> files) {
  const FileSummary& highest = *std::ranges::max_element(files, {}, &FileSummary::peak);
  const FileSummary& leakiest = *std::ranges::max_element(files, {}, leak_rank);
  Document document;
  document.fields = highest.document.fields;
  std::ranges::find(document.fields, "leaked_bytes", &Fields::value_type::first)->second = maybe<Size>(leakiest.leaked);
  document.fields.emplace_back("files", files_table(files));
  document.csv = joined_csv(files);
  for (const FileSummary& file : files) {
    document.page.insert(document.page.end(), file.document.page.begin(), file.document.page.end());
    for (const FileWarning& own : file.document.warnings)
      document.warnings.push_back({own.warning, files.size() > 1 ? file.name : ""});
  }
  if (files.size() == 1) return document;

  document.say(fmt::format("Of {} logs:", files.size()), Tone::kTitle);
  if (highest.peak)
    document.go_on(fmt::format("The highest peak is {}, in {}.", format_size(*highest.peak), highest.name));
  if (!leakiest.leaked) {
    document.go_on(fmt::format("A leak cannot be ruled out in {}.", leakiest.name), Tone::kDoubt);
  } else if (*leakiest.leaked > 0) {
    document.go_on(fmt::format("The worst leak is {}, in {}.", format_size(*leakiest.leaked), leakiest.name),
                   Tone::kBad);
  } else {
    document.go_on("None leaks.", Tone::kGood);
  }
  return document;
}

}  // namespace mlog
