#include "view/oom_view.h"

#include <fmt/format.h>

#include "base/text.h"
#include "view/failure_words.h"

namespace mlog {
namespace {

constexpr size_t kMapWidth = 64;
constexpr size_t kRowsOfEvidence = 5;
constexpr size_t kFailuresInFull = 3;

Value figure_value(const std::optional<Figure>& figure) { return figure ? Value(Size{figure->bytes}) : Value(); }
Value text_value(const std::string& text) { return text.empty() ? Value() : Value(text); }

TablePtr holders_table(const Names& names, std::vector<Holder> holders, const RowOptions& rows) {
  using Row = Holder;
  const auto table =
      make_table<Row>(std::move(holders),
                      {{"kernel", "HELD BY", [](const Row& row) { return row.kernel; }},
                       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                       {"buffers", "BUFFERS", [](const Row& row) { return Count{row.buffers}; }, kAddsUp},
                       {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.buffer); }},
                       {"dtype", "", [](const Row& row) { return dtype_value(row.buffer); }},
                       {"shape", "", [&](const Row& row) { return shape_value(names, row.buffer); }}},
                      rows);
  table->show_at_most(kRowsOfEvidence);
  return table;
}

TablePtr in_the_way_table(const Names& names, std::vector<Holder> buffers) {
  using Row = Holder;
  const auto table = make_table<Row>(
      std::move(buffers), {{"address", "", [](const Row& row) { return Id{std::to_string(row.address)}; }},
                           {"", "IN THE WAY AT", [](const Row& row) { return fmt::format("{:#x}", row.address); }},
                           {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                           {"kernel", "KERNEL", [](const Row& row) { return text_value(row.kernel); }},
                           {"", "TENSOR", [&](const Row& row) { return tensor_value(names, row.buffer); }},
                           {"dtype", "", [](const Row& row) { return dtype_value(row.buffer); }},
                           {"shape", "", [&](const Row& row) { return shape_value(names, row.buffer); }}});
  table->show_at_most(kRowsOfEvidence);
  return table;
}

TablePtr size_classes_table(std::vector<SizeClass> classes) {
  using Row = SizeClass;
  const auto table =
      make_table<Row>(std::move(classes),
                      {{"chunk_bytes", "CHUNK SIZE", [](const Row& row) { return Size{row.chunk_bytes}; }},
                       {"chunks", "IN USE", [](const Row& row) { return Count{row.chunks}; }, kAddsUp},
                       {"bytes", "TOTAL", [](const Row& row) { return Size{row.chunk_bytes * row.chunks}; }, kAddsUp}});
  table->show_at_most(kRowsOfEvidence);
  return table;
}

using Row = const Diagnosis*;

std::vector<Row> rows_of(std::span<const Diagnosis> failures) {
  std::vector<Row> rows;
  for (const Diagnosis& failure : failures) rows.push_back(&failure);
  return rows;
}

std::vector<Column<Row>> figure_columns() {
  return {
      {"number", "#", [](Row row) { return row->number; }},
      {"allocator", "ALLOCATOR", [](Row row) { return text_value(row->failure().allocator); }},
      {"verdict", "VERDICT", [](Row row) { return verdict_name(row->verdict); }},
      {"kernel", "", [](Row row) { return text_value(row->failure().op_name); }},
      {"requested_bytes", "REQUEST", [](Row row) { return figure_value(row->request); }},
      {"limit_bytes", "LIMIT", [](Row row) { return figure_value(row->limit); }},
      {"in_use_bytes", "IN USE", [](Row row) { return figure_value(row->in_use); }},
      {"free_bytes", "FREE", [](Row row) { return maybe<Size>(row->free); }},
      {"largest_free_bytes", "LARGEST FREE", [](Row row) { return maybe<Size>(row->largest_free); }},
      {"fragmentation", "", [](Row row) { return maybe<Share>(row->fragmentation); }},
      {"pool_bytes", "", [](Row row) { return maybe<Size>(row->pool); }},
      {"pool_free_bytes", "", [](Row row) { return maybe<Size>(row->pool_free); }},
      {"padding_bytes", "PADDING", [](Row row) { return figure_value(row->padding); }},
      {"pinned_host_memory", "", [](Row row) { return row->pinned_host_memory; }},
      {"dtype", "",
       [](Row row) {
         return row->logged->tensor ? maybe<std::string>(dtype_name(row->logged->tensor->dtype)) : Value();
       }},
      {"shape", "", [](Row row) { return row->logged->tensor ? maybe<Shape>(row->logged->tensor->shape) : Value(); }},
      {"step", "", [](Row row) { return maybe<int64_t>(row->step); }},
      {"run", "", [](Row row) { return row->logged->run; }},
      {"process", "", [](Row row) { return text_value(row->failure().process); }},
      {"line", "", [](Row row) { return row->failure().line > 0 ? Value(row->failure().line) : Value(); }},
      {"missing", "", [](Row row) { return row->missing; }},
  };
}

void explain(const Names& names, const Diagnosis& failure, bool numbered, const RowOptions& rows, Document& document) {
  document.say((numbered ? fmt::format("#{}: ", failure.number) : "") + describe_request(failure), Tone::kBad);
  document.go_on(describe_verdict(failure));
  if (!numbered)
    document.show(std::make_shared<Table>(
        make_table(rows_of({&failure, 1}), figure_columns())->hide("number").hide("allocator")));
  if (failure.layout.complete && failure.pool > 0) {
    document.say(fmt::format("The pool of {} by address (# in use, + partly, . free):", format_size(*failure.pool)));
    document.go_on("[" + draw_pool(failure.layout, kMapWidth) + "]", Tone::kPicture);
  }
  document.show(holders_table(names, failure.holders, rows));
  document.show(size_classes_table(failure.size_classes));
  if (!failure.in_the_way.empty() && !failure.could_not_grow) {
    document.say(fmt::format("Freeing {} would have made room:", count_of(std::ssize(failure.in_the_way), "buffer")));
    document.show(in_the_way_table(names, failure.in_the_way));
  }
  document.say("What to do:", Tone::kTitle);
  for (const std::string& advice : advice_for(failure)) document.go_on("- " + advice);
}

}  // namespace

TablePtr failures_table(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows) {
  const Names& names = subject.names();
  std::vector<Column<Row>> columns = figure_columns();
  columns.insert(columns.end(),
                 {{"message", "", [](Row row) { return describe_request(*row) + " " + describe_verdict(*row); }},
                  {"advice", "", [](Row row) { return advice_for(*row); }},
                  {"pool_map", "",
                   [](Row row) { return row->layout.complete ? Value(draw_pool(row->layout, kMapWidth)) : Value(); }},
                  {"holders", "", [&names, rows](Row row) { return holders_table(names, row->holders, rows); }},
                  {"in_the_way", "", [&names](Row row) { return in_the_way_table(names, row->in_the_way); }},
                  {"size_classes", "", [](Row row) { return size_classes_table(row->size_classes); }}});
  return make_table(rows_of(failures), std::move(columns));
}

void explain_failures(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows,
                      size_t most_in_full, Document& document) {
  if (failures.empty()) document.say(fmt::format("No allocation failed in {}.", subject.name), Tone::kGood);
  if (failures.size() > 1) {
    document.say(fmt::format("{} allocations failed in {}. The first is usually the cause of the rest.",
                             failures.size(), subject.name),
                 Tone::kBad);
    document.show(make_table(rows_of(failures), figure_columns()));
  }
  // A later failure is told in full only if it has something new to say.
  std::vector<FailureVerdict> told;
  for (const Diagnosis& failure : failures) {
    document.warn(failure.warnings);
    if (told.size() == most_in_full || std::ranges::count(told, failure.verdict) > 0) continue;
    told.push_back(failure.verdict);
    explain(subject.names(), failure, failures.size() > 1, rows, document);
  }
  if (const int64_t harmless = subject.run.harmless_warnings) {
    document.say(fmt::format(
        "The allocator also ran short {} and said that it was not a failure; some ops may have run more slowly.",
        count_of(harmless, "time")));
  }
}

Document oom_document(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows) {
  Document document;
  // A dump stands by itself: what the records lack matters only if the input is not whole.
  for (const Warning& warning : subject.run.warnings) {
    if (warning.severity() == Severity::kIncomplete || warning.anomaly == Anomaly::kMultipleProcesses)
      document.warnings.push_back({warning});
  }
  document.fields = {{"failures", failures_table(subject, failures, rows)},
                     {"nonfatal_warnings", Count{subject.run.harmless_warnings}}};
  document.csv = make_table(rows_of(failures), figure_columns());
  explain_failures(subject, failures, rows, kFailuresInFull, document);
  if (!failures.empty() && subject.run.allocators.empty() && failures.front().holders.empty()) {
    document.say("The dump does not say whose the chunks are. A recorded run names them.");
    document.go_on("memlog record -o run.pb -- python train.py", Tone::kCommand);
  } else if (!failures.empty() && !subject.run.allocators.empty()) {
    document.say(subject.command(failures.front().verdict == FailureVerdict::kExhausted ? "leaks" : "chunks"),
                 Tone::kCommand);
  }
  return document;
}

}  // namespace mlog
