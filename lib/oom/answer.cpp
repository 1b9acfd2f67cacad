#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "answer/labels.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "tf/allocators.h"
#include "tf/bfc.h"
#include "tf/dtype.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

constexpr size_t kRowsOfEvidence = 5;

Name holder_name(const ChunkOwner& holder) {
  if (holder.kernel.empty()) return kernel_name(holder.listed != nullptr ? "(unnamed)" : "(not in the records)");
  return kernel_name(holder.kernel);
}

// A record describes a holder's largest buffer, or the error does.
ListedBuffer largest_of(const ChunkOwner& holder, const Names& names) {
  if (holder.listed != nullptr) return *holder.listed;
  if (holder.buffer == nullptr) return {};
  return {.source = names[holder.place()].source, .dtype = holder.buffer->dtype, .shape = names[holder.buffer->shape]};
}

TablePtr holders_table(const Names& names, std::vector<ChunkOwner> holders, const RowOptions& rows) {
  using Row = ChunkOwner;
  const auto largest = [&names](const Row& row) { return largest_of(row, names); };
  const auto padding = [](const Row& row) {
    if (row.listed == nullptr) return Value{};
    return known_if(row.listed->padding > 0, Size{row.listed->padding});
  };
  const bool has_sums =
      std::ranges::any_of(holders, [](const Row& row) { return row.listed == nullptr || row.buffers > 1; });
  Columns<Row> columns{
      {"kernel", "KERNEL", holder_name},
      {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
      {"", "PADDING", padding},
      {"buffers", shown_if(has_sums, "BUFFERS"),
       [](const Row& row) { return known_if(row.buffers > 0, Count{row.buffers}); }, kAddsUp},
      {"", has_sums ? "LARGEST" : "TENSOR",
       [=](const Row& row) { return unless_empty(tensor_text(largest(row).dtype, largest(row).shape)); }},
      {"dtype", "", [=](const Row& row) { return maybe<std::string>(dtype_name(largest(row).dtype)); }},
      {"shape", "", [=](const Row& row) { return maybe<Integers>(largest(row).shape); }},
      {"padding_bytes", "", padding}};
  const auto place = [=, &names](const Row& row) { return Place{largest(row).source, names[row.place()].layer}; };
  return make_table(std::move(holders), with_place(std::move(columns), place), rows.with_on_screen(kRowsOfEvidence));
}

TablePtr in_the_way_table(const Names& names, std::vector<ChunkOwner> buffers) {
  using Row = ChunkOwner;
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

Value framework_value(Framework framework) {
  if (framework == Framework::kUnknown) return {};
  return std::string(framework == Framework::kJax ? "jax" : "tensorflow");
}

// Of what has grown in the memory that ran out.
Value growth_cause_value(const Diagnosis* failure) {
  const Leaks* leaks = failure->run.leaks;
  if (leaks == nullptr) return {};
  if (failure->is_of_host() && leaks->host_climbs()) return cause_value(leaks->cause());
  return failure->run.leaked > 0 ? cause_value(leaks->cause_of_tensors) : Value{};
}

// A lone failure's number and allocator are in the sentence above its table.
Columns<const Diagnosis*> figure_columns(bool several) {
  using Row = const Diagnosis*;
  const auto cause = [](Row row) { return failure_cause_name(row->cause()); };
  return {
      {"number", shown_if(several, "#"), [](Row row) { return row->logged->number; }},
      {"allocator", shown_if(several, "ALLOCATOR"),
       [](Row row) { return unless_empty(allocator_name(row->failure().allocator)); }},
      {"", shown_if(several, "CAUSE"), cause},
      {"verdict", "VERDICT", [](Row row) { return failure_verdict_name(row->verdict); }},
      {"kernel", "", [](Row row) { return unless_empty(row->op()); }},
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
      {"dtype", "", [](Row row) { return maybe<std::string>(dtype_name(row->error().dtype)); }},
      {"shape", "", [](Row row) { return maybe<Integers>(row->error().shape); }},
      {"step", "", [](Row row) { return maybe<int64_t>(row->run.step); }},
      {"run", "", [](Row row) { return row->logged->run; }},
      {"process", "", [](Row row) { return unless_empty(row->failure().process); }},
      {"line", "", [](Row row) { return known_if(row->failure().line > 0, row->failure().line); }},
      {"missing", "", [](Row row) { return describe_missing_facts(*row); }},
      {"cause", "", cause},
      {"source", "", [](Row row) { return unless_empty(row->source); }},
      {"program", "", [](Row row) { return unless_empty(row->error().program); }},
      {"program_bytes", "", [](Row row) { return figure_value(row->program); }},
      {"leaked_bytes", "", [](Row row) { return known_if(row->run.leaked > 0, Size{row->run.leaked}); }},
      {"framework", "", [](Row row) { return framework_value(row->framework()); }},
      {"phase", "",
       [](Row row) {
         return row->run.steps == nullptr ? Value{} : phase_name_value(row->run.steps->phases, row->run.phase);
       }},
      {"phase_source", "",
       [](Row row) {
         return row->run.steps == nullptr ? Value{} : phase_source_value(row->run.steps->phases, row->run.phase);
       }},
      {"quote", "", [](Row row) { return unless_empty(row->error().quote); }},
  };
}

void draw_chunks(Page& page, const Diagnosis& failure) {
  if (!failure.layout.complete || failure.pool <= 0) return;
  page.add_paragraph(
      fmt::format("The pool of {} by address (# in use, + partly, . free):", format_size(failure.pool.value_or(0))));
  page.add_line("[" + draw_pool(failure.layout) + "]", Tone::kPicture);
}

void explain_failure(Page& page, const Session& session, const Diagnosis& failure, size_t failure_count,
                     const RowOptions& rows) {
  add_failure_cause(page, session, failure, failure_count);
  // Several have one table together.
  if (failure_count == 1 && failure.in_use && failure.has_dump()) page.add_table(failure_figures_table({&failure, 1}));
  // The pool's layout matters only where it is the cause, or where nothing else is known.
  const bool is_fragmented = failure.cause() == FailureCause::kFragmentation;
  if (is_fragmented || failure.cause() == FailureCause::kUnknown || failure.cause() == FailureCause::kFull)
    draw_chunks(page, failure);
  add_failure_holders(page, failure, session.names(), rows);
  page.add_paragraph("What to do:", Tone::kTitle);
  for (const std::string& advice : advice_for(failure, session)) page.add_line("- " + advice);
}

void suggest_after_failure(Page& page, const Session& session, const Diagnosis& first) {
  const bool has_records = !session.run().accounts.reported.empty();
  const bool host_grows = first.run.leaks != nullptr && first.run.leaks->host_climbs();
  std::string verb;
  if (has_records) verb = "peak";
  if (first.run.leaked > 0 || host_grows) verb = "leaks";
  if (first.cause() == FailureCause::kFragmentation && first.layout.complete) verb = "chunks";
  if (!verb.empty()) page.add_paragraph(suggest_command(session.command(verb)), Tone::kCommand);
}

void explain_no_failure(Page& page, const Session& session) {
  const Run& run = session.run();
  if (run.kill) {
    page.add_paragraph(
        fmt::format("The job in {} was killed (SIGKILL), and its memory was not seen to be climbing then. If "
                    "the host ran out of memory all the same, `dmesg -T` on it says so.",
                    session.name()),
        Tone::kDoubt);
    return;
  }
  std::string text = fmt::format("No allocation failed in {}", session.name());
  if (run.process_end && !run.process_end->exit_code) {
    return page.add_paragraph(
        text + ", but a signal ended the process. If the host ran out of memory, `dmesg -T` on it says so.",
        Tone::kDoubt);
  }
  if (run.truncated()) return page.add_paragraph(text + " up to where it is cut off.", Tone::kDoubt);
  if (run.shortages.contains(Shortage::kDriverRefused) || run.shortages.contains(Shortage::kPinnedRefused) ||
      run.shortages.contains(Shortage::kUnifiedRefused)) {
    text = fmt::format("The job in {} was refused memory, and the log shows no failure after that", session.name());
  }
  page.add_paragraph(text + ".", run.shortages.empty() ? Tone::kGood : Tone::kPlain);
}

constexpr size_t kChunksOnScreen = 40;

std::string state_name(const ChunkRow& row) {
  if (row.chunk->in_use) return "in use";
  return "free";
}

// A free chunk's op and step are left over from its last use, so they are not shown.
Columns<ChunkRow> chunk_columns(const Names& names) {
  using Row = ChunkRow;
  return {
      {"address", "", [](const Row& row) { return id_value(row.chunk->address); }},
      {"", "ADDRESS", [](const Row& row) { return format_address(row.chunk->address); }},
      {"region", "REGION", [](const Row& row) { return row.region; }},
      {"in_use", "", [](const Row& row) { return row.chunk->in_use; }},
      {"", "STATE", state_name},
      {"size", "SIZE", [](const Row& row) { return Size{row.chunk->size}; }, kAddsUp},
      {"requested_size", "REQUESTED", [](const Row& row) { return maybe<Size>(row.requested); }},
      {"bin", "", [](const Row& row) { return int64_t{row.chunk->bin}; }},
      {"kernel", "KERNEL", [](const Row& row) { return unless_empty(kernel_name(row.holder.kernel)); }},
      {"", "TENSOR", [&](const Row& row) { return tensor_value(names, row.holder.buffer); }},
      {"op_name", "", [](const Row& row) { return known_if(row.chunk->in_use, unless_empty(row.chunk->op_name)); }},
      {"age", "AGE", [](const Row& row) { return maybe<Count>(row.age); }},
      {"step_id", "STEP ID",
       [](const Row& row) { return known_if(row.chunk->in_use, nonzero_id(row.chunk->step_id)); }},
      {"action_count", "", [](const Row& row) { return nonzero_id(row.chunk->action_count); }},
      {"freed_at_count", "FREED AT", [](const Row& row) { return nonzero_id(row.chunk->freed_at_count); }},
  };
}

TablePtr bins_table(std::vector<Bin> bins) {
  using Row = Bin;
  return make_table<Row>(std::move(bins),
                         {{"bin", "BIN", [](const Row& bin) { return int64_t{bin.number}; }},
                          {"bin_bytes", "FROM", [](const Row& bin) { return Size{smallest_chunk_in_bin(bin.number)}; }},
                          {"total_chunks_in_bin", "CHUNKS", [](const Row& bin) { return Count{bin.chunks}; }},
                          {"total_chunks_in_use", "IN USE", [](const Row& bin) { return Count{bin.chunks_in_use}; }},
                          {"total_bytes_in_bin", "SIZE", [](const Row& bin) { return Size{bin.bytes}; }},
                          {"total_bytes_in_use", "SIZE IN USE", [](const Row& bin) { return Size{bin.bytes_in_use}; }}},
                         {.top = 0});
}

TablePtr history_table(std::vector<SizeSample> history) {
  using Row = SizeSample;
  return make_table<Row>(std::move(history),
                         {{"action_count", "ACTION", [](const Row& sample) { return id_value(sample.action_count); }},
                          {"size", "IN USE", [](const Row& sample) { return Size{sample.bytes}; }}},
                         {.top = 0});
}

void introduce_chunks(Page& page, const Session& session, const Diagnosis& failure, std::span<const ChunkRow> rows) {
  const Failure& dump = failure.failure();
  Bytes listed = 0;
  for (const ChunkRow& row : rows) listed += row.chunk->size;
  std::string whose = short_allocator_name(dump.allocator);
  if (whose.empty()) whose = session.name();
  page.add_paragraph(
      fmt::format("{}: {} listed, {} in all.", whose, count_of(std::ssize(rows), "chunk"), format_size(listed)),
      Tone::kTitle);
  if (failure.in_use && dump.peak) {
    page.add_line(fmt::format("{} in use, {} at most, after {}; the largest was {}.",
                              format_size(failure.in_use->bytes), format_size(dump.peak->bytes),
                              count_of(dump.allocation_count, "allocation"), format_size(dump.largest_allocation)));
  }
  if (session.run().failures.size() > 1) {
    page.add_line(fmt::format("This is dump {} of {}; --failure N picks another.", failure.logged->number,
                              session.run().failures.size()));
  }
}

bool asks_for_what_only_debug_builds_have(const Failure& dump, const ChunkOptions& options) {
  if (options.history && dump.history.empty()) return true;
  return options.rows.sort == "age" && std::ranges::none_of(dump.chunks, &Chunk::action_count);
}

// Those that failed, and those that hold memory.
std::vector<std::string> allocators_in(const Run& run) {
  std::set<std::string> allocators;
  for (const LoggedFailure& logged : run.failures) allocators.insert(logged.failure.allocator);
  for (const AllocatorId id : run.accounts.reported) allocators.insert((*run.names)[id]);
  allocators.erase("");
  return {allocators.begin(), allocators.end()};
}

}  // namespace

TablePtr failure_figures_table(std::span<const Diagnosis> failures) {
  return make_table(pointers_to(failures), figure_columns(failures.size() > 1));
}

void add_failure_cause(Page& page, const Session& session, const Diagnosis& failure, size_t failure_count) {
  const Names& names = session.names();
  std::string cause = describe_failure_cause(failure, names);
  if (failure_count > 1) cause = fmt::format("#{}: {}", failure.logged->number, cause);
  page.add_paragraph(cause, Tone::kBad);
  if (const std::string request = describe_request(failure); !request.empty()) page.add_line(request);
  for (const std::string& evidence : evidence_for(failure, session)) page.add_line(evidence);
}

void add_failure_holders(Page& page, const Diagnosis& failure, const Names& names, const RowOptions& rows) {
  const bool is_fragmented = failure.cause() == FailureCause::kFragmentation;
  page.add_table(holders_table(names, failure.holders, rows));
  if (is_fragmented || failure.holders.empty()) page.add_table(size_classes_table(failure.size_classes));
  if (is_fragmented && !failure.in_the_way.empty()) {
    page.add_paragraph(
        fmt::format("Freeing {} would have made room:", count_of(std::ssize(failure.in_the_way), "buffer")));
    page.add_table(in_the_way_table(names, failure.in_the_way));
  }
}

TablePtr failures_table(const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows) {
  using Row = const Diagnosis*;
  const Names& names = session.names();
  Columns<Row> columns = figure_columns(true);
  columns.insert(columns.end(),
                 {{"message", "", [&names](Row row) { return describe_failure(*row, names); }},
                  {"evidence", "", [&session](Row row) { return evidence_for(*row, session); }},
                  {"advice", "", [&session](Row row) { return advice_for(*row, session); }},
                  {"pool_map", "", [](Row row) { return known_if(row->layout.complete, draw_pool(row->layout)); }},
                  {"holders", "", [&names, rows](Row row) { return holders_table(names, row->holders, rows); }},
                  {"in_the_way", "", [&names](Row row) { return in_the_way_table(names, row->in_the_way); }},
                  {"size_classes", "", [](Row row) { return size_classes_table(row->size_classes); }},
                  {"growth_cause", "", growth_cause_value}});
  return make_table(pointers_to(failures), std::move(columns));
}

void explain_failures(Page& page, const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows,
                      size_t most_in_full) {
  if (failures.empty()) explain_no_failure(page, session);
  // A later failure is told in full only if it has something new to say.
  std::set<Grounds> told;
  for (const Diagnosis& failure : failures) {
    if (told.size() == most_in_full || told.contains(failure.grounds)) continue;
    const bool is_first = told.empty();
    told.insert(failure.grounds);
    explain_failure(page, session, failure, failures.size(), rows);
    if (!is_first || failures.size() == 1) continue;
    page.add_paragraph(fmt::format(
        "That is the first of {} failures in {}, and usually the cause of the rest:", failures.size(), session.name()));
    page.add_table(failure_figures_table(failures));
  }
  for (const auto& [kind, tally] : session.run().shortages) {
    // The other kinds are evidence, where there is a failure.
    if (failures.empty() || kind == Shortage::kScratchRefused || !is_of_memory(kind))
      page.add_paragraph(describe_shortage(kind, tally));
  }
}

Answer oom_answer(const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows) {
  constexpr size_t kFailuresInFull = 3;
  Answer answer;
  answer.fields = {{"failures", failures_table(session, failures, rows)},
                   {"nonfatal_warnings", Count{count_memory_warnings(session.run().shortages)}},
                   {"nonfatal", shortages_table(session.run().shortages)},
                   {"other_resource", other_resource_value(session.run().shortages)}};
  answer.csv = failure_figures_table(failures);
  explain_failures(answer.page, session, failures, rows, kFailuresInFull);
  if (!failures.empty()) suggest_after_failure(answer.page, session, failures.front());

  // A dump stands by itself: what the records lack matters only if the input is not whole.
  for (const Warning& warning : session.run().warnings) {
    if (warning.severity() == Severity::kIncomplete || warning.anomaly == Anomaly::kMultipleProcesses) {
      answer.warnings.push_back(warning);
    }
  }
  for (const Diagnosis& failure : failures) add_warnings(answer.warnings, failure.warnings);
  return answer;
}

Answer chunks_answer(const Session& session, const Diagnosis& failure, const ChunkOptions& options) {
  const Failure& dump = failure.failure();
  const auto rows =
      share_rows(list_chunks(*failure.logged, failure.run.live, failure.layout, session.names(), options.filter));
  const TablePtr chunks =
      make_table(rows, chunk_columns(session.names()), options.rows.with_on_screen(kChunksOnScreen));
  const TablePtr history = history_table(dump.history);
  const TablePtr& main_list = options.history ? history : chunks;
  std::vector<Bin> bins = most_exact_bins(dump, failure.layout);

  Answer answer;
  answer.fields = {{"allocator", unless_empty(dump.allocator)},
                   {"failure", failure.logged->number},
                   {"in_use_bytes", figure_value(failure.in_use)},
                   {"peak_bytes", figure_value(dump.peak)},
                   {"bins", bins_table(bins)},
                   {"chunks", chunks},
                   {"size_history", history}};
  answer.csv = main_list;

  introduce_chunks(answer.page, session, failure, *rows);
  std::erase_if(bins, [](const Bin& bin) { return bin.chunks == 0; });
  answer.page.add_table(bins_table(std::move(bins)));
  answer.page.add_table(main_list);
  if (asks_for_what_only_debug_builds_have(dump, options)) {
    answer.page.add_paragraph("This dump has no ages or history: only builds with TENSORFLOW_MEM_DEBUG record them.",
                              Tone::kDoubt);
  }

  for (const Warning& warning : session.run().warnings) {
    if (warning.severity() == Severity::kIncomplete) answer.warnings.push_back(warning);
  }
  if (const std::optional<Warning> warning = missing_chunks(failure)) answer.warnings.push_back(*warning);
  return answer;
}

std::vector<Diagnosis> choose_failures(const Session& session, const FailureChoice& choice) {
  std::vector<Diagnosis> failures = diagnose_with(session, choice.given);
  const size_t count = std::max(session.run().failures.size(), failures.size());
  if (choice.number > count) {
    throw Error("there is no failure {}: {} holds {}.", choice.number.value_or(0), session.name(),
                count_of(static_cast<int64_t>(count), "failure"));
  }
  const std::vector<std::string> known = allocators_in(session.run());
  if (choice.allocator && std::ranges::count(known, *choice.allocator) == 0) {
    throw Error("{}.", describe_missing_allocator(choice.allocator, known));
  }
  std::erase_if(failures, [&](const Diagnosis& failure) {
    if (choice.number && static_cast<int64_t>(*choice.number) != failure.logged->number) return true;
    return choice.allocator && *choice.allocator != failure.failure().allocator;
  });
  return failures;
}

}  // namespace mlog
