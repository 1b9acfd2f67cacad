#include "view/steps_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "analyze/step_table.h"
#include "base/text.h"

namespace mlog {
namespace {

constexpr size_t kStepsOnScreen = 60;

std::string role_of(const Run& run, const StepRow& row) {
  if (!row.span) return meaning_of_step_id(row.step_id.value_or(kUnknownStepId));
  if (run.steps.is_step(*row.span)) return "step";
  if (run.spans[*row.span].kind == SpanKind::kDatasetCall) return "input pipeline";
  return row.step_id == 0 ? "eager ops" : "other call";
}

std::vector<Column<StepRow>> step_columns(const Run& run, bool calls) {
  using Row = StepRow;
  const bool ids_differ =
      calls || std::ranges::any_of(run.steps.list, [](const Step& step) { return step.id != step.number; });
  std::vector<Column<Row>> columns{
      {"step", "STEP", [](const Row& row) { return maybe<int64_t>(row.step); }},
      {"allocator", "ALLOCATOR", [&](const Row& row) { return (*run.names)[row.allocator]; }},
      {"start_bytes", "AT START", [](const Row& row) { return maybe<Size>(row.start); }},
      {"peak_bytes", "PEAK", [](const Row& row) { return maybe<Size>(row.peak); }},
      {"allocated_bytes", "ALLOCATED", [](const Row& row) { return Size{row.allocated}; }, kAddsUp},
      {"retained_bytes", "RETAINED", [](const Row& row) { return maybe<Size>(row.retained); }, kAddsUp},
      {"step_id", ids_differ ? "STEP ID" : "", [](const Row& row) { return id_value(row.step_id); }},
  };
  if (!calls) return columns;
  columns.insert(columns.begin() + 1, {"role", "ROLE", [&](const Row& row) { return role_of(run, row); }});
  columns.push_back({"kernel", "RUNS", [&](const Row& row) {
                       const FunctionIndex function = row.span ? run.spans[*row.span].function : kNoFunction;
                       return function == kNoFunction ? Value()
                                                      : name_value(*run.names, run.functions[function].sample);
                     }});
  return columns;
}

}  // namespace

std::string describe_step_source(const Run& run) {
  switch (run.steps.source) {
    case StepSource::kMarkers:
      return run.input.format == InputFormat::kXplane ? "Steps are the profiler's."
                                                      : "Steps begin at the step markers.";
    case StepSource::kSessionIds:
      return "Steps are the calls of Session.run.";
    case StepSource::kStepKernel:
      return "Steps are the calls that run the --step-kernel.";
    case StepSource::kEachCall:
      return "No function recurs, so each call is a step.";
    default:
      break;
  }
  if (!run.steps.loop) return "The log shows no steps.";
  return fmt::format("Steps are the calls of the function that runs {} ({}).", (*run.names)[run.steps.loop->sample],
                     count_of(run.steps.loop->kernels, "kernel"));
}

Document steps_document(const Subject& subject, const Selection& selection, const RowOptions& rows, bool calls) {
  const Run& run = subject.run;
  Document document = begin_document(subject, selection);
  const Leaks leaks = find_leaks(run, selection);
  std::vector<StepRow> found = calls ? call_rows(run, leaks, selection) : step_rows(run, leaks, selection);

  const auto highest = std::ranges::max_element(found, {}, &StepRow::peak);
  std::string next;
  if (highest != found.end() && highest->peak && highest->step) {
    document.say(fmt::format("The highest peak is {} on {}, in step {}.", format_exact_size(*highest->peak),
                             subject.names()[highest->allocator], *highest->step),
                 Tone::kTitle);
    next = subject.command("peak", fmt::format("--step {}", *highest->step));
  }
  document.go_on(describe_step_source(run));

  // The top steps are the highest. A long run is shown that way too, as its first steps say little.
  const auto table = make_table(std::move(found), step_columns(run, calls), {rows.sort, std::nullopt});
  const RowOptions highest_first{rows.sort.value_or("peak_bytes"), rows.top};
  if (rows.top) table->arrange(*rows.top > 0 ? highest_first : rows);
  document.list("steps", table);
  const auto shown = std::make_shared<Table>(table->show_at_most(kStepsOnScreen));
  if (!rows.top && !calls && table->size() > kStepsOnScreen) {
    shown->arrange(highest_first).show_at_most(Table::kRowsOnScreen);
    if (!rows.sort) document.go_on("These are the highest; --top 0 lists all in order.");
  }
  document.show(shown);
  if (!next.empty()) document.say(next, Tone::kCommand);
  return document;
}

}  // namespace mlog
