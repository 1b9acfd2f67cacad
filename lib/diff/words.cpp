#include <fmt/format.h>

#include "answer/labels.h"
#include "base/error.h"
#include "base/text.h"
#include "base/variant.h"
#include "diff/diff.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::string name_of_side(const DiffSide& side, bool same_run) {
  std::string part = side.part.step ? "step " + *side.part.step : "";
  if (side.part.phase) part += fmt::format("{}phase '{}'", part.empty() ? "" : " in ", side.part.phase->expression());
  if (part.empty()) return side.session->name();
  return same_run ? part : fmt::format("{} of {}", part, side.session->name());
}

std::string change_status(Presence presence, bool changed) {
  switch (presence) {
    case Presence::kNew:
      return "new";
    case Presence::kGone:
      return "gone";
    case Presence::kBoth:
      if (changed) return "changed";
      return "same";
  }
  unreachable();
}

struct LeakChangeWords {
  std::string for_programs;
  std::string for_people;
};

LeakChangeWords words_for(LeakChange leak) {
  switch (leak) {
    case LeakChange::kNone:
      return {};
    case LeakChange::kAppeared:
      return {"appeared", "leak appeared"};
    case LeakChange::kFixed:
      return {"fixed", "leak fixed"};
    case LeakChange::kRemains:
      return {"remains", "leak remains"};
    case LeakChange::kUnknown:
      return {"unknown", "leaks on one side"};
  }
  unreachable();
}

Value remarks_on(const KernelChange& change) {
  std::vector<std::string> remarks;
  if (change.presence() != Presence::kBoth) remarks.push_back(change_status(change.presence(), true));
  if (change.leak != LeakChange::kNone) remarks.push_back(words_for(change.leak).for_people);
  if (change.shape_changed()) {
    remarks.push_back(in_brackets(change.before.shape.value()) + " -> " + in_brackets(change.after.shape.value()));
  }
  return unless_empty(joined(remarks, ", "));
}

TablePtr allocator_changes_table(std::vector<AllocatorChange> changes) {
  using Row = AllocatorChange;
  return make_table<Row>(
      std::move(changes),
      {{"name", "ALLOCATOR", [](const Row& row) { return allocator_name(row.name); }},
       {"before_bytes", "BEFORE", [](const Row& row) { return maybe<Size>(row.before); }},
       {"after_bytes", "AFTER", [](const Row& row) { return maybe<Size>(row.after); }},
       {"delta_bytes", "CHANGE", [](const Row& row) { return maybe<SizeChange>(row.delta()); }},
       {"status", "", [](const Row& row) { return change_status(row.presence, row.delta() != 0); }}});
}

Columns<GroupChange> role_change_columns(bool several_allocators) {
  using Row = GroupChange;
  const bool adds_up = !several_allocators;
  return {{"role", "ROLE", [](const Row& row) { return row.name; }},
          {"allocator", shown_if(several_allocators, "ALLOCATOR"),
           [](const Row& row) { return allocator_name(row.allocator); }},
          {"before_bytes", "BEFORE", [](const Row& row) { return Size{row.before}; }, adds_up},
          {"after_bytes", "AFTER", [](const Row& row) { return Size{row.after}; }, adds_up},
          {"delta_bytes", "CHANGE", [](const Row& row) { return SizeChange{row.delta()}; }, adds_up}};
}

Columns<GroupChange> layer_change_columns(bool several_allocators) {
  Columns<GroupChange> columns = role_change_columns(several_allocators);
  columns.front().key = "layer";
  columns.front().heading = "LAYER";
  columns.insert(columns.begin() + 1,
                 {"source", "SOURCE", [](const GroupChange& row) { return unless_empty(row.source); }});
  return columns;
}

void add_group_changes(Page& page, std::vector<GroupChange> changes, Columns<GroupChange> columns) {
  constexpr size_t kGroupsOnScreen = 9;
  std::erase_if(changes, [](const GroupChange& change) { return change.delta() == 0; });
  page.add_table(make_table(std::move(changes), std::move(columns), {.on_screen = kGroupsOnScreen}));
}

Columns<KernelChange> kernel_change_columns(bool several_allocators) {
  using Row = KernelChange;
  // The peaks of different allocators are never added.
  const bool adds_up = !several_allocators;
  Columns<Row> columns{
      {"kernel", "KERNEL",
       [](const Row& row) {
         return kernel_name(row.kernel, row.before.is_rest_of_block || row.after.is_rest_of_block);
       }},
      {"allocator", shown_if(several_allocators, "ALLOCATOR"),
       [](const Row& row) { return allocator_name(row.allocator); }},
      {"before_bytes", "BEFORE", [](const Row& row) { return Size{row.before.at_peak}; }, adds_up},
      {"after_bytes", "AFTER", [](const Row& row) { return Size{row.after.at_peak}; }, adds_up},
      {"delta_bytes", "CHANGE", [](const Row& row) { return SizeChange{row.delta()}; }, adds_up},
      {"", "NOTE", remarks_on},
      {"status", "",
       [](const Row& row) { return change_status(row.presence(), row.delta() != 0 || row.shape_changed()); }},
      {"before_shape", "", [](const Row& row) { return maybe<Integers>(row.before.shape); }},
      {"after_shape", "", [](const Row& row) { return maybe<Integers>(row.after.shape); }},
      {"shape_changed", "", [](const Row& row) { return row.shape_changed(); }},
      {"leak", "", [](const Row& row) { return unless_empty(words_for(row.leak).for_programs); }},
  };
  return with_place(std::move(columns), [](const Row& row) { return row.place(); });
}

Paragraph diff_headline(const Comparison& comparison, const std::string& before, const std::string& after) {
  std::optional<Bytes> delta;
  if (!comparison.allocators.empty()) delta = comparison.allocators.front().delta();
  if (!delta) return {fmt::format("The peaks of {} and {} cannot be compared.", before, after), Tone::kDoubt};
  if (*delta == 0) return {fmt::format("The peaks are the same in {} and {}.", before, after), Tone::kTitle};
  const auto sentence = [&](std::string_view direction) {
    return fmt::format("The peak of {} is {} {} in {} than in {}.",
                       short_allocator_name(comparison.allocators.front().name), format_size(std::abs(*delta)),
                       direction, after, before);
  };
  if (*delta > 0) return {sentence("higher"), Tone::kBad};
  return {sentence("lower"), Tone::kGood};
}

TablePtr phase_changes_table(std::vector<PhaseChange> changes) {
  using Row = PhaseChange;
  constexpr size_t kPhasesOnScreen = 10;
  return make_table<Row>(std::move(changes),
                         {{"name", "PHASE", [](const Row& row) { return row.name; }},
                          {"source", "SOURCE", [](const Row& row) { return unless_empty(row.source); }},
                          {"before_bytes", "BEFORE", [](const Row& row) { return maybe<Size>(row.before); }},
                          {"after_bytes", "AFTER", [](const Row& row) { return maybe<Size>(row.after); }},
                          {"delta_bytes", "CHANGE", [](const Row& row) { return maybe<SizeChange>(row.delta()); }}},
                         {.on_screen = kPhasesOnScreen});
}

// Returns the command that compares that phase alone.
std::string lead_with_phase(Page& page, const PhaseChange& phase, const std::string& allocator, const DiffSide& before,
                            const DiffSide& after) {
  const Bytes change = phase.delta().value_or(0);
  page.add_paragraph(fmt::format("In {} at {}, the peak of {} is {} {} in {} than in {}.", phase.name, phase.source,
                                 short_allocator_name(allocator), format_size(std::abs(change)),
                                 change > 0 ? "higher" : "lower", after.session->name(), before.session->name()),
                     change > 0 ? Tone::kBad : Tone::kGood);
  page.add_line("The whole run's peak is in another phase.");
  return fmt::format("memlog diff {} {} --phase {}", path_in_command(before.session->name()),
                     path_in_command(after.session->name()), shell_word(phase.name));
}

void name_leaks(Page& page, const Comparison& comparison, LeakChange kind, std::string_view fate, Tone tone) {
  constexpr size_t kMostLeaksNamed = 3;
  std::vector<std::string> kernels;
  for (const KernelChange& change : comparison.kernels) {
    if (change.leak == kind) kernels.push_back(at_place(change.kernel, change.place()));
  }
  if (!kernels.empty()) page.add_line(fmt::format("A leak {}: {}.", fate, list_some(kernels, kMostLeaksNamed)), tone);
}

}  // namespace

Answer diff_answer(const DiffSide& before, const DiffSide& after, bool same_run,
                   const std::optional<std::string>& allocator, const RowOptions& rows) {
  Comparison comparison = compare(*before.session, *after.session, same_run, allocator);
  if (allocator && comparison.allocators.empty()) {
    throw Error("neither side has an allocator '{}': it has {}.", *allocator,
                list_allocators(after.session->run().accounts.list_names(after.session->names())));
  }
  const bool several_allocators = comparison.allocators.size() > 1;
  const Columns<KernelChange> columns = kernel_change_columns(several_allocators);
  const TablePtr allocators = allocator_changes_table(comparison.allocators);
  const TablePtr kernels = make_table(comparison.kernels, columns, rows);

  Answer answer;
  answer.fields = {{"allocators", allocators},
                   {"kernels", kernels},
                   {"roles", make_table(comparison.roles, role_change_columns(several_allocators))},
                   {"layers", make_table(comparison.layers, layer_change_columns(several_allocators))},
                   {"phases", phase_changes_table(comparison.phases)}};
  answer.csv = kernels;

  Page& page = answer.page;
  if (before.part.limit_time()) comparison.phases.clear();
  std::optional<std::string> next;
  if (comparison.leading_phase && !comparison.phases.empty()) {
    next = lead_with_phase(page, *comparison.leading_phase, comparison.allocators.front().name, before, after);
    page.add_table(phase_changes_table(comparison.phases));
  }
  page.add(diff_headline(comparison, name_of_side(before, same_run), name_of_side(after, same_run)));
  const auto is_partial = [](const DiffSide& side) {
    return std::ranges::any_of(side.session->run().accounts.all, &Account::is_lower_bound);
  };
  if (is_partial(before) || is_partial(after))
    page.add_line("That is only the part of the memory that the logs show.", Tone::kDoubt);
  name_leaks(page, comparison, LeakChange::kAppeared, "appeared", Tone::kBad);
  name_leaks(page, comparison, LeakChange::kFixed, "was fixed", Tone::kGood);
  page.add_table(allocators);
  const auto is_loop = [](const PhaseChange& phase) { return !phase.source.empty(); };
  if (!next && std::ranges::count_if(comparison.phases, is_loop) > 1)
    page.add_table(phase_changes_table(comparison.phases));
  // What the set-up holds would only distract from the phase that changed.
  if (next && comparison.peaks_in_set_up) {
    comparison.kernels.clear();
  } else if (!after.session->filters().kernel) {
    add_group_changes(page, comparison.roles, role_change_columns(several_allocators));
    add_group_changes(page, comparison.layers, layer_change_columns(several_allocators));
  }
  std::erase_if(comparison.kernels, [](const KernelChange& change) { return !change.is_remarkable(); });
  if (!comparison.kernels.empty()) page.add_paragraph("Each kernel's bytes at the peak:");
  page.add_table(make_table(std::move(comparison.kernels), columns, rows));
  if (next) page.add_paragraph(suggest_command(*next), Tone::kCommand);

  if (same_run) {
    add_warnings(answer.warnings, before.session->run().warnings);
  } else {
    add_warnings(answer.warnings, before.session->run().warnings, before.session->name());
    add_warnings(answer.warnings, after.session->run().warnings, after.session->name());
  }
  return answer;
}

}  // namespace mlog
