#include "view/oom_view.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "tf/allocators.h"
#include "tf/dtype.h"
#include "view/buffer_columns.h"
#include "view/failure_words.h"
#include "view/name_words.h"
#include "view/place_columns.h"

namespace mlog {
namespace {

constexpr size_t kRowsOfEvidence = 5;

Name holder_name(const Holder& holder) {
  if (holder.kernel.empty()) return kernel_name("(not in the records)");
  return kernel_name(holder.kernel);
}

TablePtr holders_table(const Names& names, std::vector<Holder> holders, const RowOptions& rows) {
  using Row = Holder;
  Columns<Row> columns{{"kernel", "KERNEL", holder_name},
                       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                       {"buffers", "BUFFERS", [](const Row& row) { return Count{row.buffers}; }, kAddsUp},
                       {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.buffer); }},
                       {"dtype", "", [](const Row& row) { return dtype_value(row.buffer); }},
                       {"shape", "", [&](const Row& row) { return shape_value(names, row.buffer); }}};
  return make_table(std::move(holders),
                    with_place(std::move(columns), [&](const Row& row) { return names[row.place()]; }),
                    rows.with_on_screen(kRowsOfEvidence));
}

TablePtr in_the_way_table(const Names& names, std::vector<Holder> buffers) {
  using Row = Holder;
  Columns<Row> columns{{"address", "", [](const Row& row) { return id_value(row.address); }},
                       {"", "IN THE WAY AT", [](const Row& row) { return format_address(row.address); }},
                       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                       {"kernel", "KERNEL", [](const Row& row) { return unless_empty(kernel_name(row.kernel)); }},
                       {"", "TENSOR", [&](const Row& row) { return tensor_value(names, row.buffer); }},
                       {"dtype", "", [](const Row& row) { return dtype_value(row.buffer); }},
                       {"shape", "", [&](const Row& row) { return shape_value(names, row.buffer); }}};
  return make_table(std::move(buffers),
                    with_place(std::move(columns), [&](const Row& row) { return names[row.place()]; }),
                    {.on_screen = kRowsOfEvidence});
}

TablePtr size_classes_table(std::vector<SizeClass> classes) {
  using Row = SizeClass;
  return make_table<Row>(
      std::move(classes),
      {{"chunk_bytes", "CHUNK SIZE", [](const Row& row) { return Size{row.chunk_bytes}; }},
       {"chunks", "IN USE", [](const Row& row) { return Count{row.chunks}; }, kAddsUp},
       {"bytes", "TOTAL", [](const Row& row) { return Size{row.chunk_bytes * row.chunks}; }, kAddsUp}},
      {.on_screen = kRowsOfEvidence});
}

FailedTensor error_of(const Diagnosis* failure) { return failure->logged->tensor.value_or(FailedTensor{}); }

// A lone failure's number and allocator are in the sentence above its table.
Columns<const Diagnosis*> figure_columns(bool several) {
  using Row = const Diagnosis*;
  return {
      {"number", shown_if(several, "#"), [](Row row) { return row->logged->number; }},
      {"allocator", shown_if(several, "ALLOCATOR"),
       [](Row row) { return unless_empty(allocator_name(row->failure().allocator)); }},
      {"verdict", "VERDICT", [](Row row) { return failure_verdict_name(row->verdict); }},
      {"kernel", "", [](Row row) { return unless_empty(row->failure().op_name); }},
      {"requested_bytes", "REQUEST", [](Row row) { return figure_value(row->request); }},
      {"limit_bytes", "LIMIT", [](Row row) { return figure_value(row->limit); }},
      {"in_use_bytes", "IN USE", [](Row row) { return figure_value(row->in_use); }},
      {"free_bytes", "FREE", [](Row row) { return maybe<Size>(row->free); }},
      {"largest_free_bytes", "LARGEST FREE", [](Row row) { return maybe<Size>(row->largest_free); }},
      {"fragmentation", "", [](Row row) { return maybe<Share>(row->fragmentation); }},
      {"pool_bytes", "", [](Row row) { return maybe<Size>(row->pool); }},
      {"pool_free_bytes", "", [](Row row) { return maybe<Size>(row->pool_free); }},
      {"padding_bytes", "PADDING", [](Row row) { return figure_value(row->padding); }},
      {"pinned_host_memory", "", [](Row row) { return allocator_traits(row->failure().allocator).pinned_host_memory; }},
      {"dtype", "", [](Row row) { return maybe<std::string>(dtype_name(error_of(row).dtype)); }},
      {"shape", "", [](Row row) { return maybe<Integers>(error_of(row).shape); }},
      {"step", "", [](Row row) { return maybe<int64_t>(row->step); }},
      {"run", "", [](Row row) { return row->logged->run; }},
      {"process", "", [](Row row) { return unless_empty(row->failure().process); }},
      {"line", "", [](Row row) { return known_if(row->failure().line > 0, row->failure().line); }},
      {"missing", "", [](Row row) { return describe_missing_facts(*row); }},
  };
}

TablePtr figures_table(std::span<const Diagnosis> failures) {
  return make_table(pointers_to(failures), figure_columns(failures.size() > 1));
}

void explain_failure(Page& page, const Names& names, const Diagnosis& failure, bool is_alone, const RowOptions& rows) {
  std::string heading = describe_request(failure);
  if (!is_alone) heading = fmt::format("#{}: {}", failure.logged->number, heading);
  page.add_paragraph(heading, Tone::kBad);
  page.add_line(describe_verdict(failure));
  if (is_alone) page.add_table(figures_table({&failure, 1}));
  if (failure.layout.complete && failure.pool > 0) {
    page.add_paragraph(
        fmt::format("The pool of {} by address (# in use, + partly, . free):", format_size(*failure.pool)));
    page.add_line("[" + draw_pool(failure.layout) + "]", Tone::kPicture);
  }
  page.add_table(holders_table(names, failure.holders, rows));
  page.add_table(size_classes_table(failure.size_classes));
  if (!failure.in_the_way.empty() && !failure.could_not_grow) {
    page.add_paragraph(
        fmt::format("Freeing {} would have made room:", count_of(std::ssize(failure.in_the_way), "buffer")));
    page.add_table(in_the_way_table(names, failure.in_the_way));
  }
  page.add_paragraph("What to do:", Tone::kTitle);
  for (const std::string& advice : advice_for(failure)) page.add_line("- " + advice);
}

void suggest_after_failure(Page& page, const ReplayedLog& log, const Diagnosis& first) {
  const bool has_records = !log.run.accounts.reported.empty();
  if (has_records && first.verdict == FailureVerdict::kExhausted) {
    page.add_paragraph(suggest_command(log.command("leaks")), Tone::kCommand);
  } else if (has_records) {
    page.add_paragraph(suggest_command(log.command("chunks")), Tone::kCommand);
  } else if (first.holders.empty()) {
    page.add_paragraph("The dump does not say whose the chunks are. A recorded run names them.");
    page.add_line(suggest_command("memlog record -o run.pb -- python train.py"), Tone::kCommand);
  }
}

}  // namespace

TablePtr failures_table(const Names& names, std::span<const Diagnosis> failures, const RowOptions& rows) {
  using Row = const Diagnosis*;
  Columns<Row> columns = figure_columns(true);
  columns.insert(columns.end(),
                 {{"message", "", [](Row row) { return describe_failure(*row); }},
                  {"advice", "", [](Row row) { return advice_for(*row); }},
                  {"pool_map", "", [](Row row) { return known_if(row->layout.complete, draw_pool(row->layout)); }},
                  {"holders", "", [&names, rows](Row row) { return holders_table(names, row->holders, rows); }},
                  {"in_the_way", "", [&names](Row row) { return in_the_way_table(names, row->in_the_way); }},
                  {"size_classes", "", [](Row row) { return size_classes_table(row->size_classes); }}});
  return make_table(pointers_to(failures), std::move(columns));
}

void explain_failures(Page& page, const ReplayedLog& log, std::span<const Diagnosis> failures, const RowOptions& rows,
                      size_t most_in_full) {
  if (failures.empty()) page.add_paragraph(fmt::format("No allocation failed in {}.", log.name), Tone::kGood);
  if (failures.size() > 1) {
    page.add_paragraph(fmt::format("{} allocations failed in {}. The first is usually the cause of the rest.",
                                   failures.size(), log.name),
                       Tone::kBad);
    page.add_table(figures_table(failures));
  }
  // A later failure is told in full only if it has something new to say.
  std::set<FailureVerdict> told;
  for (const Diagnosis& failure : failures) {
    if (told.size() == most_in_full || told.contains(failure.verdict)) continue;
    told.insert(failure.verdict);
    explain_failure(page, log.names(), failure, failures.size() == 1, rows);
  }
  if (const int64_t harmless = log.run.harmless_warnings) {
    page.add_paragraph(fmt::format(
        "The allocator also ran short {} and said that it was not a failure; some ops may have run more slowly.",
        count_of(harmless, "time")));
  }
}

Answer oom_answer(const ReplayedLog& log, std::span<const Diagnosis> failures, const RowOptions& rows) {
  constexpr size_t kFailuresInFull = 3;
  Answer answer;
  answer.fields = {{"failures", failures_table(log.names(), failures, rows)},
                   {"nonfatal_warnings", Count{log.run.harmless_warnings}}};
  answer.csv = figures_table(failures);
  explain_failures(answer.page, log, failures, rows, kFailuresInFull);
  if (!failures.empty()) suggest_after_failure(answer.page, log, failures.front());

  // A dump stands by itself: what the records lack matters only if the input is not whole.
  for (const Warning& warning : log.run.warnings) {
    if (warning.severity() == Severity::kIncomplete || warning.anomaly == Anomaly::kMultipleProcesses) {
      answer.warnings.push_back({warning});
    }
  }
  for (const Diagnosis& failure : failures) add_warnings(answer.warnings, failure.warnings);
  return answer;
}

}  // namespace mlog
