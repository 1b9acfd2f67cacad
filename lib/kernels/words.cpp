#include <fmt/format.h>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "kernels/kernels.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::string group_heading(GroupBy by) {
  switch (by) {
    case GroupBy::kKernel:
      return "KERNEL";
    case GroupBy::kScope:
      return "SCOPE";
    case GroupBy::kDtype:
      return "DTYPE";
    case GroupBy::kShape:
      return "SHAPE";
    case GroupBy::kLayer:
      return "LAYER";
    case GroupBy::kLine:
      return "LINE";
    case GroupBy::kRole:
      return "ROLE";
  }
  unreachable();
}

Name group_name_of(const KernelRow& row, GroupBy by) {
  if (by != GroupBy::kKernel && by != GroupBy::kScope) return {row.name, row.name};
  return kernel_name(row.name, row.has_rest_of_block);
}

}  // namespace

Columns<KernelRow> kernel_columns(const Names& names, const Accounts& accounts, GroupBy by, KernelDetail detail) {
  using Row = KernelRow;
  const bool full = detail == KernelDetail::kFull;
  // The peaks of different allocators are never added.
  const bool peaks_add_up = accounts.reported.size() == 1;
  const bool is_partial = std::ranges::any_of(accounts.all, &Account::is_lower_bound);
  const auto name = [by](const Row& row) { return group_name_of(row, by); };
  // Without ids nothing is known about lifetimes.
  const auto if_tracked = [&accounts](Bytes Row::*figure) {
    return [&accounts, figure](const Row& row) {
      return known_if(accounts[row.allocator].has_buffers, Size{row.*figure});
    };
  };
  Columns<Row> columns{
      {"kernel", group_heading(by), name},
      {"allocator", allocator_heading(accounts), [&](const Row& row) { return allocator_name(names[row.allocator]); }},
      {"allocations", shown_if(full, "COUNT"), [](const Row& row) { return Count{row.allocations}; }, kAddsUp},
      {"allocated_bytes", "ALLOCATED", [](const Row& row) { return Size{row.allocated}; }, kAddsUp},
      {"requested_bytes", "", [](const Row& row) { return Size{row.requested}; }},
      {"bytes_at_peak", is_partial ? "AT LOGGED PEAK" : "AT PEAK", if_tracked(&Row::at_peak), peaks_add_up},
      {"peak_bytes", shown_if(full, "OWN PEAK"),
       [&accounts](const Row& row) {
         return known_if(accounts[row.allocator].has_buffers && row.has_peak, Size{row.peak});
       }},
      {"temporary_bytes", shown_if(full, "TEMPORARY"), if_tracked(&Row::temporary), kAddsUp},
      {"padding_bytes", shown_if(full, "PADDING"), [](const Row& row) { return Size{row.allocated - row.requested}; },
       kAddsUp},
      {"inferred_bytes", "", if_tracked(&Row::inferred)},
  };
  const bool has_own_field = by != GroupBy::kKernel && by != GroupBy::kLayer;
  if (has_own_field) columns.push_back({lowercase(group_heading(by)), "", name});
  columns = with_place(std::move(columns), [](const Row& row) -> const Row& { return row; });
  // The first column has it already.
  if (by == GroupBy::kLine) columns.erase(columns.begin() + 1);
  if (by == GroupBy::kLayer) columns.erase(columns.begin() + 2);
  if (by == GroupBy::kRole) columns.erase(columns.begin() + 1, columns.begin() + 3);
  return columns;
}

Answer kernels_answer(const Session& session, GroupBy by, const RowOptions& rows) {
  const SharedRows<KernelRow>& kernels = totals_of(session);
  const TablePtr table =
      make_table(kernels, kernel_columns(session.names(), session.run().accounts, by, KernelDetail::kFull), rows);
  Answer answer{{{"kernels", table}}, table, {}, session.warnings()};
  Page& page = answer.page;
  if (kernels->empty()) {
    page.add_paragraph("No allocation matches.", Tone::kTitle);
    return answer;
  }
  const KernelRow& most = kernels->front();
  std::string label = most.name;
  if (by == GroupBy::kKernel) label = at_place(group_name_of(most, by).brief, {std::string(most.source), ""});
  const std::string opening =
      by == GroupBy::kRole ? "The most is allocated for " + label : label + " allocates the most";
  page.add_paragraph(
      fmt::format("{}: {} in {} on {}.", opening, format_size(most.allocated), count_of(most.allocations, "buffer"),
                  short_allocator_name(session.names()[most.allocator])),
      Tone::kTitle);
  page.add_table(table);
  if (const auto note = explain_unnamed(*table, session.run())) page.add_paragraph(*note);
  if ((by == GroupBy::kLayer || by == GroupBy::kLine) && !session.run().agent.has_agent) {
    page.add_paragraph("Lines and layers are known only in a recording of a Python job by `memlog record`.",
                       Tone::kDoubt);
  }
  if (!most.has_peak) page.add_paragraph("A folded recording does not have these groups' own peaks.", Tone::kDoubt);
  page.add_paragraph(
      "AT PEAK is the share of the allocator's peak. TEMPORARY was freed before the next step or call began.");
  page.add_line(suggest_command(session.command("peak")), Tone::kCommand);
  return answer;
}

}  // namespace mlog
