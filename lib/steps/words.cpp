#include <fmt/format.h>

#include <algorithm>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "session/session.h"
#include "steps/steps.h"
#include "tf/allocators.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

constexpr size_t kStepsOnScreen = 60;

std::string role_name(const StepRow& row) {
  switch (row.role) {
    case CallRole::kStep:
      return "step";
    case CallRole::kInputPipeline:
      return "input pipeline";
    case CallRole::kEagerOps:
      return "eager ops";
    case CallRole::kOtherCall:
      return "other call";
    case CallRole::kSpecialId:
      return std::string(special_step_name(row.step_id.value_or(kUnknownStepId)));
  }
  unreachable();
}

Value step_id_value(const StepRow& row) {
  if (!row.step_id) return {};
  return id_value(*row.step_id);
}

std::string describe_steps_of(const StepRow& row) {
  if (row.count == 1) return fmt::format("step {}", row.step.value_or(0));
  return fmt::format("the {} from {} on", count_of(row.count, "step"), row.step.value_or(0));
}

std::string describe_kept(const StepRow& row) {
  if (row.count > 1) return fmt::format("totals of {}", with_commas(row.count));
  return row.is_folded ? "totals" : "every event";
}

Columns<StepRow> step_columns(const Names& names, const Steps& steps, bool calls, bool is_partial) {
  using Row = StepRow;
  const bool ids_differ = std::ranges::any_of(steps.list, [](const Step& step) { return step.id != step.number; });
  Columns<Row> columns{
      {"step", "STEP", [](const Row& row) { return maybe<int64_t>(row.step); }},
      {"allocator", "ALLOCATOR", [&](const Row& row) { return allocator_name(names[row.allocator]); }},
      {"start_bytes", "AT START", [](const Row& row) { return maybe<Size>(row.start); }},
      {"peak_bytes", is_partial ? "HIGHEST LOGGED" : "PEAK", [](const Row& row) { return maybe<Size>(row.peak); }},
      {"allocated_bytes", "ALLOCATED", [](const Row& row) { return maybe<Size>(row.allocated); }, kAddsUp},
      {"retained_bytes", "RETAINED", [](const Row& row) { return maybe<Size>(row.retained); }, kAddsUp},
      {"step_id", shown_if(calls || ids_differ, "STEP ID"), step_id_value},
  };
  if (calls) {
    columns.insert(columns.begin() + 1, {"role", "ROLE", role_name});
    columns.push_back({"kernel", "RUNS", [&](const Row& row) { return name_value(names, row.known_by); }});
  }
  if (steps.folded.empty()) return columns;
  columns.push_back({"count", "", [](const Row& row) { return Count{row.count}; }});
  columns.push_back({"folded", "", [](const Row& row) { return row.is_folded; }});
  columns.push_back({"", "KEPT", describe_kept});
  return columns;
}

}  // namespace

Answer steps_answer(const Session& session, const RowOptions& rows, bool calls) {
  const Run& run = session.run();
  const Selection& selection = session.selection();
  const auto found = share_rows(calls ? call_rows(session) : step_rows(session));
  const bool is_partial =
      std::ranges::any_of(selection.allocators(), [&](AllocatorId id) { return run.accounts[id].is_lower_bound; });
  const Columns<StepRow> columns = step_columns(session.names(), run.steps, calls, is_partial);
  const RowOptions highest_first{rows.sort.value_or("peak_bytes"), rows.top};
  // The top steps are the highest.
  const TablePtr table = make_table(found, columns, rows.top > 0 ? highest_first : rows.with_on_screen(kStepsOnScreen));
  Answer answer{{{"steps", table}}, table, {}, session.warnings()};

  Page& page = answer.page;
  const auto highest = std::ranges::max_element(*found, {}, &StepRow::peak);
  const bool has_highest = highest != found->end() && highest->peak && highest->step;
  if (is_partial) {
    page.add_paragraph("The peaks are unknown, since the log shows only a part of the memory.", Tone::kDoubt);
  } else if (has_highest) {
    page.add_paragraph(
        fmt::format("The highest peak is {} on {}, in {}.", format_exact_size(*highest->peak),
                    short_allocator_name(session.names()[highest->allocator]), describe_steps_of(*highest)),
        Tone::kTitle);
  }
  page.add_line(describe_step_source(run.steps, session.names(), run.input));
  // People see a long run that way too, as its first steps say little.
  if (!rows.top && !calls && found->size() > kStepsOnScreen) {
    if (!rows.sort) page.add_line("These are the highest; --top 0 lists all in order.");
    page.add_table(make_table(found, columns, highest_first));
  } else {
    page.add_table(table);
  }
  if (has_highest && !highest->is_folded) {
    page.add_paragraph(suggest_command(session.command("peak", fmt::format("--step {}", *highest->step))),
                       Tone::kCommand);
  }
  return answer;
}

}  // namespace mlog
