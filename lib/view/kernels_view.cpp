#include "view/kernels_view.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace mlog {

std::shared_ptr<Table> kernels_table(const Run& run, std::vector<KernelRow> totals, GroupBy by,
                                     const RowOptions& rows) {
  using Row = KernelRow;
  constexpr std::array kHeadings{"KERNEL", "SCOPE", "DTYPE", "SHAPE"};
  const std::string heading = kHeadings.at(static_cast<size_t>(by));
  const auto name = [](const Row& row) { return row.name; };
  // Without ids nothing is known about lifetimes.
  const auto tracked = [&run](Bytes Row::*field) {
    return [&run, field](const Row& row) {
      return run.account(row.allocator).has_buffers ? Value(Size{row.*field}) : Value();
    };
  };
  std::vector<Column<Row>> columns{
      {"kernel", heading, name},
      {"allocator", run.allocators.size() > 1 ? "ALLOCATOR" : "",
       [&](const Row& row) { return (*run.names)[row.allocator]; }},
      {"allocations", "COUNT", [](const Row& row) { return Count{row.allocations}; }, kAddsUp},
      {"allocated_bytes", "ALLOCATED", [](const Row& row) { return Size{row.allocated}; }, kAddsUp},
      {"requested_bytes", "", [](const Row& row) { return Size{row.requested}; }},
      {"bytes_at_peak", "AT PEAK", tracked(&Row::at_peak), run.allocators.size() == 1},
      {"peak_bytes", "OWN PEAK", tracked(&Row::peak)},
      {"temporary_bytes", "TEMPORARY", tracked(&Row::temporary), kAddsUp},
      {"padding_bytes", "PADDING", [](const Row& row) { return Size{row.allocated - row.requested}; }, kAddsUp},
      {"inferred_bytes", "", tracked(&Row::inferred)},
  };
  if (by != GroupBy::kKernel) columns.push_back({lowercase(heading), "", name});
  return make_table(std::move(totals), std::move(columns), rows);
}

Document kernels_document(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals, GroupBy by,
                          const RowOptions& rows) {
  Document document = begin_document(subject, selection);
  if (totals.empty()) {
    document.say("No allocation matches.", Tone::kTitle);
  } else {
    const KernelRow& most = totals.front();
    document.say(fmt::format("{} allocates the most: {} in {} on {}.", most.name, format_size(most.allocated),
                             count_of(most.allocations, "buffer"), subject.names()[most.allocator]),
                 Tone::kTitle);
  }
  document.list("kernels", kernels_table(subject.run, std::move(totals), by, rows));
  document.show(document.csv);
  if (document.csv->size() > 0) {
    document.say(
        "AT PEAK is the share of the allocator's peak. TEMPORARY was freed before the next step or call began.");
    document.go_on(subject.command("peak"), Tone::kCommand);
  }
  return document;
}

}  // namespace mlog
