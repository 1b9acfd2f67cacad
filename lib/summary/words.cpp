#include "forecast/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "answer/labels.h"
#include "answer/warning_words.h"
#include "kernels/kernels.h"
#include "leaks/words.h"
#include "model/account.h"
#include "oom/words.h"
#include "peak/words.h"
#include "phases/phases.h"
#include "render/bars.h"
#include "session/session.h"
#include "steps/chart.h"
#include "steps/steps.h"
#include "summary/summary.h"
#include "summary/worst.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

constexpr size_t kAllocatorsOnScreen = 10;

struct AllocatorRow {
  const Session* session;
  AllocatorId id;
  int64_t allocations = 0;
  Bytes allocated = 0;

  const Account& account() const { return session->run().accounts[id]; }
  const Steps& steps() const { return session->run().steps; }
};

// The counts come from the kernels' totals, which the filters have limited.
void add_allocator_rows(std::vector<AllocatorRow>& rows, const Session& session) {
  std::vector<KernelRow> sums(session.run().accounts.all.size());
  for (const KernelRow& kernel : *kernels_by_peak_of(session)) {
    sums[kernel.allocator.index].allocations += kernel.allocations - kernel.block_parts;
    sums[kernel.allocator.index].allocated += kernel.allocated;
  }
  for (const AllocatorId id : session.selection().allocators()) {
    rows.push_back({&session, id, sums[id.index].allocations, sums[id.index].allocated});
  }
}

// Scaled from zero, so that a level run looks level.
Value sparkline(const AllocatorRow& row) {
  constexpr size_t kWidth = 24;
  const std::vector<Bytes> columns = chart_columns(*row.session, peaks_by_step(row.session->run(), row.id), kWidth);
  if (columns.size() < 2) return {};
  return draw_bars(columns, 1).front();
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
  const Phases& phases = row.steps().phases;
  if (has_peak && row.steps().source == StepSource::kAgentLoop) {
    const Phase& phase = phases[peak_phase(row.account(), row.steps())];
    if (!phase.gives_steps) return phase_name(phase);
  }
  if (has_peak && !row.steps().list.empty() && !peak_step(row.account(), row.steps())) return std::string("set-up");
  return peak_step_value(row);
}

// Of the first allocator; null unless the log shows its peak.
const Composition* main_peak_of(const Session& session) {
  if (session.selection().allocators().empty()) return nullptr;
  const AllocatorId allocator = session.selection().allocators().front();
  const Account& account = session.run().accounts[allocator];
  if (account.peak.bytes == 0 || account.is_lower_bound) return nullptr;
  return &peak_composition_of(session, allocator);
}

SharedRows<KernelRow> sort_kernels_by_peak(const Session& session) {
  std::vector<KernelRow> rows = *totals_of(session);
  std::ranges::stable_sort(rows, std::greater(), &KernelRow::at_peak);
  return share_rows(std::move(rows));
}

std::optional<LeakForecast> forecast_of_whole_leak(const Session& session) {
  // A filter leaves out a part of the growth, and a job that has failed needs no forecast.
  if (session.selection().limits_kernels() || !failures_of(session).empty()) return std::nullopt;
  return forecast_leak(leaks_of(session), session.run(), std::nullopt);
}

std::string peak_heading(std::span<const AllocatorRow> rows) {
  if (!rows.empty() && rows.front().session->run().agent.is_snapshot) return "LIVE";
  return std::ranges::any_of(rows, [](const AllocatorRow& row) { return row.account().is_computed; }) ? "COMPUTED PEAK"
                                                                                                      : "PEAK";
}

// With `name_files`, a last column says which session a row is of.
TablePtr allocators_table(std::span<const Session* const> sessions, bool name_files) {
  using Row = AllocatorRow;
  std::vector<Row> rows;
  for (const Session* session : sessions) add_allocator_rows(rows, *session);
  // The allocator's own figure is for the whole run.
  const bool whole_run = !sessions.front()->selection().limits_steps();
  Columns<Row> columns{
      {"name", "ALLOCATOR", [](const Row& row) { return allocator_name(row.session->names()[row.id]); }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.account().known_peak()); }},
      {"", peak_heading(rows), peak_for_people},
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
    columns.push_back({"file", "", [](const Row& row) { return row.session->name(); }});
    columns.push_back({"process", "", [](const Row& row) { return maybe<int64_t>(row.session->process()); }});
  }
  // Last, so that the CSV's released columns keep their places.
  columns.push_back({"computed", "", [](const Row& row) { return row.account().is_computed; }});
  return make_table(std::move(rows), std::move(columns), {.on_screen = kAllocatorsOnScreen});
}

TablePtr top_kernels_table(const Session& session, const RowOptions& rows, size_t top) {
  return make_table(kernels_by_peak_of(session),
                    kernel_columns(session.names(), session.run().accounts, GroupBy::kKernel, KernelDetail::kBrief),
                    {rows.sort, rows.top.value_or(top)});
}

constexpr size_t kTopKernels = 10;
constexpr size_t kTopKernelsOnScreen = 5;

// A pasted crash, say: there is nothing to sum up but the failures.
bool has_only_failures(const Run& run) { return run.accounts.reported.empty() && run.input.has_failures; }

// One object of the JSON. At the top level, each leak may be another file's.
struct SummaryRow {
  const Session* session;
  std::optional<Bytes> leaked;
  std::optional<HostGrowth> host;
  std::optional<Cause> cause;
  std::optional<int64_t> fails_at_step;
  Verdict verdict;

  const Run& run() const { return session->run(); }
};

Value loop_kernel_value(const SummaryRow& row) {
  const std::optional<Function>& loop = row.run().steps.loop;
  if (!loop) return {};
  return row.session->names()[loop->sample];
}

Value loop_source_value(const SummaryRow& row) {
  const Phase* loop = row.run().steps.phases.main_loop();
  return loop == nullptr ? Value{} : unless_empty(loop->source);
}

Value roles_value(const SummaryRow& row) {
  if (const Composition* peak = main_peak_of(*row.session)) return roles_table(*peak);
  return {};
}

Value layers_value(const SummaryRow& row) {
  if (const Composition* peak = main_peak_of(*row.session)) return layers_table(*peak);
  return {};
}

Columns<SummaryRow> summary_columns(const RowOptions& rows) {
  using Row = SummaryRow;
  return {
      {"file", "", [](const Row& row) { return row.session->name(); }},
      {"records", "", [](const Row& row) { return Count{row.run().input.memory_records}; }},
      {"trace_events", "", [](const Row& row) { return Count{row.run().input.trace_events}; }},
      {"step_count", "", [](const Row& row) { return Count{row.run().steps.count()}; }},
      {"step_source", "", [](const Row& row) { return step_source_name(row.run().steps); }},
      {"loop_kernel", "", loop_kernel_value},
      {"run_count", "", [](const Row& row) { return Count{row.run().run_count}; }},
      {"truncated", "", [](const Row& row) { return row.run().truncated(); }},
      {"exit_status", "", [](const Row& row) { return maybe<int64_t>(row.run().exit_status()); }},
      {"leaked_bytes", "", [](const Row& row) { return maybe<Size>(row.leaked); }},
      {"allocators", "", [](const Row& row) { return summary_allocators_table(*row.session); }},
      {"top_kernels", "", [rows](const Row& row) { return top_kernels_table(*row.session, rows, kTopKernels); }},
      {"failures", "", [](const Row& row) { return failures_table(*row.session, failures_of(*row.session), {}); }},
      {"process", "", [](const Row& row) { return maybe<int64_t>(row.session->process()); }},
      {"pid", "", [](const Row& row) { return maybe<int64_t>(row.run().agent.pid); }},
      {"loop_source", "", loop_source_value},
      {"host", "", [](const Row& row) { return host_value(row.host); }},
      {"cause", "", [](const Row& row) { return cause_value(row.cause); }},
      {"roles", "", roles_value},
      {"layers", "", layers_value},
      {"batch_size", "", [](const Row& row) { return maybe<int64_t>(batch_size_of(row.run())); }},
      {"fails_at_step", "", [](const Row& row) { return maybe<int64_t>(row.fails_at_step); }},
      {"verdict", "", [](const Row& row) { return leak_verdict_name(row.verdict); }},
      {"phases", "", [](const Row& row) { return phases_table(*row.session); }},
  };
}

TablePtr summarized_files_table(std::span<const Session* const> sessions, const RowOptions& rows) {
  std::vector<SummaryRow> each;
  for (const Session* session : sessions) {
    const Leaks& leaks = leaks_of(*session);
    each.push_back(
        {session, leaks.leaked_bytes, leaks.host, leaks.cause(), step_of_failure(*session), leaks.verdict()});
  }
  Columns<SummaryRow> columns = summary_columns(rows);
  columns.push_back(
      {"warnings", "", [](const SummaryRow& row) { return warnings_table(summary_warnings(*row.session)); }});
  return make_table(std::move(each), std::move(columns));
}

bool has_pile_in_doubt(const Leaks& leaks) {
  return doubt_if<doubt::UnclearRise>(leaks.doubt) != nullptr ||
         doubt_if<doubt::PileAfterLastStep>(leaks.doubt) != nullptr;
}

// The layers, where the job has any. The options that pick or order rows are about kernels.
void add_top_holders(Page& page, const Session& session, const RowOptions& rows) {
  const bool asks_for_kernels = rows.sort || rows.top || session.selection().limits_kernels();
  if (const Composition* peak = main_peak_of(session); peak != nullptr && peak->has_layers() && !asks_for_kernels) {
    return page.add_table(layers_table(*peak, kTopKernelsOnScreen));
  }
  const TablePtr kernels = top_kernels_table(session, rows, kTopKernelsOnScreen);
  page.add_table(kernels);
  if (const auto note = explain_unnamed(*kernels, session.run())) page.add_paragraph(*note);
}

void summarize_on_page(Page& page, const Session& session, const RowOptions& rows) {
  const Run& run = session.run();
  if (has_only_failures(run)) {
    explain_failures(page, session, failures_of(session), rows, 1);
    if (!failures_of(session).empty()) return;
    page.add_paragraph("It has no memory records to sum up.");
    return page.add_line(suggest_command("memlog record -- python train.py"), Tone::kCommand);
  }
  if (!failures_of(session).empty())
    page.add_paragraph(failure_finding(failures_of(session), session.names()), Tone::kBad);
  page.add_paragraph(session.title() + ": " + describe_log(run), Tone::kTitle);
  if (!run.steps.list.empty()) page.add_line(describe_step_source(run.steps, session.names(), run.input));
  page.add_table(summary_allocators_table(session));
  explain_reported_peaks(page, session);
  add_phases(page, session);
  describe_make_up(page, session);
  if (leaks_of(session).host)
    page.add({describe_host_peak(*leaks_of(session).host), Tone::kPlain, main_peak_of(session) != nullptr});
  add_top_holders(page, session, rows);
  if (!run.agent.is_snapshot) add_leak_verdict(page, session);
  add_best_saving(page, session);
  page.add_line(suggest_command(command_after_summary(session)), Tone::kCommand);
}

void name_the_worst(Page& page, std::span<const Session* const> sessions, const Worst& worst) {
  const bool has_processes =
      std::ranges::any_of(sessions, [](const Session* session) { return session->run().process_count > 1; });
  page.add_paragraph(fmt::format("Of {} {}:", sessions.size(), has_processes ? "processes" : "logs"), Tone::kTitle);
  const bool is_known = std::ranges::none_of(worst.highest.run().accounts.all, &Account::is_lower_bound);
  if (const std::optional<Bytes> peak = highest_peak_of(worst.highest); peak && is_known) {
    page.add_line(fmt::format("The highest peak is {}, in {}.", format_size(*peak), worst.highest.title()));
  }
  const std::optional<Bytes> leaked = leaks_of(worst.leakiest).leaked_bytes;
  const std::optional<HostGrowth>& host = leaks_of(worst.on_host).host;
  const bool host_rises = host && host->rises();
  const auto name_host = [&] {
    const std::string growth = describe_host_growth(host.value(), worst.on_host.run().steps.phases);
    page.add_line(fmt::format("In {}, {}.", worst.on_host.title(), growth), Tone::kBad);
  };
  if (worst.host_leads()) name_host();
  if (!leaked) {
    page.add_line(fmt::format("A leak cannot be ruled out in {}.", worst.leakiest.title()), Tone::kDoubt);
  } else if (*leaked > 0) {
    page.add_line(fmt::format("The worst leak{} is {}, in {}.", shown_if(worst.host_leads(), " of tensors"),
                              format_size(*leaked), worst.leakiest.title()),
                  Tone::kBad);
  } else if (!host_rises) {
    page.add_line("None leaks.", Tone::kGood);
  }
  if (host_rises && !worst.host_leads()) name_host();
}

}  // namespace

const SharedRows<KernelRow>& kernels_by_peak_of(const Session& session) { return session.once<sort_kernels_by_peak>(); }

const std::optional<LeakForecast>& leak_forecast_of(const Session& session) {
  return session.once<forecast_of_whole_leak>();
}

std::optional<int64_t> step_of_failure(const Session& session) {
  return leak_forecast_of(session).value_or(LeakForecast{}).fails_at_step;
}

std::string command_after_summary(const Session& session) {
  const Run& run = session.run();
  if (!failures_of(session).empty()) return session.command("oom");
  if (run.agent.is_snapshot) return session.command("kernels", "--by line");
  if (leaks_of(session).leaked_bytes > 0 || leaks_of(session).host_rises() || has_pile_in_doubt(leaks_of(session))) {
    return session.command("leaks");
  }
  const bool is_blind =
      has_warning(run.warnings, Anomaly::kLowCoverage) || has_warning(run.warnings, Anomaly::kUnsizedGrowth);
  const bool needs_marker = !run.steps.cover_run();
  if (!is_blind && !needs_marker) return session.command("peak");

  std::string command = "memlog record";
  // The agent finds most loops by itself.
  if (needs_marker && run.agent.has_agent) command += R"( --step-marker '^step (\d+)')";
  return command + " -- python train.py";
}

TablePtr summary_allocators_table(const Session& session) { return allocators_table(std::array{&session}, false); }

Warnings summary_warnings(const Session& session) {
  Warnings warnings = session.warnings();
  add_warnings(warnings, leaks_of(session).warnings);
  if (has_only_failures(session.run())) {
    for (const Diagnosis& failure : failures_of(session)) add_warnings(warnings, failure.warnings);
  }
  return warnings;
}

void explain_reported_peaks(Page& page, const Session& session) {
  const std::vector<AllocatorId>& allocators = session.selection().allocators();
  for (const AllocatorId id : std::span(allocators).first(std::min(allocators.size(), kAllocatorsOnScreen)))
    explain_reported_peak(page, session, id);
}

void describe_make_up(Page& page, const Session& session) {
  const Composition* peak = main_peak_of(session);
  if (peak == nullptr || session.run().agent.is_snapshot) return;
  const Composition& composition = *peak;
  std::string whose;
  if (session.selection().allocators().size() > 1)
    whose = " of " + short_allocator_name(session.names()[composition.allocator]);
  page.add_paragraph(fmt::format("At the peak{}: {}.", whose, describe_roles(composition.bytes)));
  if (const auto reason = explain_other(composition, session.run())) page.add_line(*reason);
}

void add_leak_verdict(Page& page, const Session& session) {
  add_findings(page, leak_findings(session));
  if (step_of_failure(session))
    page.add_line(describe_leak_forecast(leak_forecast_of(session).value(), session.names()), Tone::kBad);
  if (leaks_of(session).basis == Basis::kAllocations && leaks_of(session).leaked_bytes != 0) {
    page.add_line(std::string(kJudgedOverAllocations));
  }
}

void add_best_saving(Page& page, const Session& session) {
  const Composition* peak = main_peak_of(session);
  // A leak is the thing to mend first.
  if (peak == nullptr || leaks_of(session).leaked_bytes > 0 || leaks_of(session).host_grows()) return;
  if (const std::vector<std::string> advice = advice_on_size(session, *peak); !advice.empty())
    page.add_line(advice.front());
}

Answer summary_answer(std::span<const Session* const> sessions, const RowOptions& rows) {
  const Worst worst = find_worst(sessions);
  const bool several = sessions.size() > 1;
  Answer answer;
  answer.fields =
      fields_of(SummaryRow{&worst.highest, leaks_of(worst.leakiest).leaked_bytes, leaks_of(worst.on_host).host,
                           worst.cause(), step_of_failure(worst.leader()), worst.verdict},
                summary_columns(rows));
  answer.fields.emplace_back("files", summarized_files_table(sessions, rows));
  answer.csv = allocators_table(sessions, true);
  for (const Session* session : sessions) {
    summarize_on_page(answer.page, *session, rows);
    add_warnings(answer.warnings, summary_warnings(*session), shown_if(several, session->title()));
  }
  if (several) name_the_worst(answer.page, sessions, worst);
  return answer;
}

}  // namespace mlog
