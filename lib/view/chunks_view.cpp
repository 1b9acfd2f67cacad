#include "view/chunks_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

constexpr size_t kChunksOnScreen = 40;

struct ChunkRow {
  const Chunk* chunk;
  Holder holder;
  int64_t region;
};

std::vector<ChunkRow> chunk_rows(const Names& names, const Diagnosis& failure, const ChunkOptions& options) {
  const PoolLayout& layout = failure.layout;
  std::vector<Holder> holders = name_chunks(*failure.logged, layout.chunks, names);
  std::vector<ChunkRow> rows;
  int64_t region = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const Chunk& chunk = *layout.chunks[i];
    region += static_cast<int>(layout.begins_region[i]);
    if (options.state != ChunkState::kAll && chunk.in_use != (options.state == ChunkState::kInUse)) continue;
    if (options.op &&
        !(chunk.in_use && (options.op->found_in(holders[i].kernel) || options.op->found_in(chunk.op_name))))
      continue;
    rows.push_back({&chunk, std::move(holders[i]), region});
  }
  return rows;
}

// A free chunk's request, op and step are left over from its last use, so they are not shown.
std::vector<Column<ChunkRow>> chunk_columns(const Names& names, const Failure& failure) {
  using Row = ChunkRow;
  uint64_t latest_action = 0;
  for (const Chunk& chunk : failure.chunks) latest_action = std::max(latest_action, chunk.action_count);
  const auto counter = [](uint64_t value) { return value != 0 ? Value(Id{std::to_string(value)}) : Value(); };
  const auto requested = [&](const Row& row) {
    if (row.chunk->in_use && !failure.from_text) return Value(Size{row.chunk->requested_size});
    return row.holder.buffer != nullptr ? Value(Size{row.holder.buffer->requested}) : Value();
  };
  return {
      {"address", "", [](const Row& row) { return Id{std::to_string(row.chunk->address)}; }},
      {"", "ADDRESS", [](const Row& row) { return fmt::format("{:#x}", row.chunk->address); }},
      {"region", "REGION", [](const Row& row) { return row.region; }},
      {"in_use", "", [](const Row& row) { return row.chunk->in_use; }},
      {"", "STATE", [](const Row& row) { return std::string(row.chunk->in_use ? "in use" : "free"); }},
      {"size", "SIZE", [](const Row& row) { return Size{row.chunk->size}; }, kAddsUp},
      {"requested_size", "REQUESTED", requested},
      {"bin", "", [](const Row& row) { return int64_t{row.chunk->bin}; }},
      {"kernel", "KERNEL",
       [](const Row& row) { return row.holder.kernel.empty() ? Value() : Value(row.holder.kernel); }},
      {"", "TENSOR", [&](const Row& row) { return tensor_value(names, row.holder.buffer); }},
      {"op_name", "",
       [](const Row& row) {
         return row.chunk->in_use && !row.chunk->op_name.empty() ? Value(row.chunk->op_name) : Value();
       }},
      {"age", "AGE",
       [latest_action](const Row& row) {
         const uint64_t age = std::min<uint64_t>(latest_action - row.chunk->action_count, INT64_MAX);
         return row.chunk->action_count != 0 ? Value(Count{static_cast<int64_t>(age)}) : Value();
       }},
      {"step_id", "STEP ID",
       [](const Row& row) {
         return row.chunk->in_use && row.chunk->step_id != 0 ? Value(Id{std::to_string(row.chunk->step_id)}) : Value();
       }},
      {"action_count", "", [=](const Row& row) { return counter(row.chunk->action_count); }},
      {"freed_at_count", "FREED AT", [=](const Row& row) { return counter(row.chunk->freed_at_count); }},
  };
}

// A text dump rounds its bins' bytes, but a whole chunk list gives them exactly.
std::vector<Bin> exact_bins(const Diagnosis& failure) {
  if (!failure.layout.complete || !failure.failure().from_text) return failure.failure().bins;
  std::vector<Bin> bins(kBinCount);
  for (size_t i = 0; i < bins.size(); ++i) bins[i].number = static_cast<int32_t>(i);
  for (const Chunk* chunk : failure.layout.chunks) {
    Bin& bin = bins[static_cast<size_t>(bin_of(chunk->size))];
    bin.bytes += chunk->size;
    bin.bytes_in_use += chunk->in_use ? chunk->size : 0;
    ++bin.chunks;
    bin.chunks_in_use += static_cast<int>(chunk->in_use);
  }
  return bins;
}

TablePtr bins_table(std::vector<Bin> bins) {
  using Row = Bin;
  return make_table<Row>(std::move(bins),
                         {{"bin", "BIN", [](const Row& bin) { return int64_t{bin.number}; }},
                          {"bin_bytes", "FROM", [](const Row& bin) { return Size{kChunkAlignment << bin.number}; }},
                          {"total_chunks_in_bin", "CHUNKS", [](const Row& bin) { return Count{bin.chunks}; }},
                          {"total_chunks_in_use", "IN USE", [](const Row& bin) { return Count{bin.chunks_in_use}; }},
                          {"total_bytes_in_bin", "SIZE", [](const Row& bin) { return Size{bin.bytes}; }},
                          {"total_bytes_in_use", "SIZE IN USE", [](const Row& bin) { return Size{bin.bytes_in_use}; }}},
                         {.top = 0});
}

TablePtr history_table(std::vector<SizeSample> history) {
  using Row = SizeSample;
  return make_table<Row>(
      std::move(history),
      {{"action_count", "ACTION", [](const Row& sample) { return Id{std::to_string(sample.action_count)}; }},
       {"size", "IN USE", [](const Row& sample) { return Size{sample.bytes}; }}},
      {.top = 0});
}

}  // namespace

Document chunks_document(const Subject& subject, const Diagnosis& failure, const ChunkOptions& options) {
  const Failure& dump = failure.failure();
  Document document;
  for (const Warning& warning : subject.run.warnings) {
    if (warning.severity() == Severity::kIncomplete) document.warnings.push_back({warning});
  }
  for (const Warning& warning : failure.warnings) {
    if (warning.anomaly == Anomaly::kIncompleteDump) document.warnings.push_back({warning});
  }
  std::vector<ChunkRow> rows = chunk_rows(subject.names(), failure, options);
  Bytes listed = 0;
  for (const ChunkRow& row : rows) listed += row.chunk->size;
  document.say(fmt::format("{}: {} listed, {} in all.", dump.allocator.empty() ? subject.name : dump.allocator,
                           count_of(std::ssize(rows), "chunk"), format_size(listed)),
               Tone::kTitle);
  if (failure.in_use && dump.peak) {
    document.go_on(fmt::format("{} in use, {} at most, after {}; the largest was {}.",
                               format_size(failure.in_use->bytes), format_size(dump.peak->bytes),
                               count_of(dump.allocation_count, "allocation"), format_size(dump.largest_allocation)));
  }
  if (subject.run.failures.size() > 1) {
    document.go_on(
        fmt::format("This is dump {} of {}; --failure N picks another.", failure.number, subject.run.failures.size()));
  }

  std::vector<Bin> bins = exact_bins(failure);
  const auto chunks = make_table(std::move(rows), chunk_columns(subject.names(), dump), options.rows);
  chunks->show_at_most(kChunksOnScreen);
  const TablePtr history = history_table(dump.history);
  document.fields = {{"allocator", dump.allocator.empty() ? Value() : Value(dump.allocator)},
                     {"failure", failure.number},
                     {"in_use_bytes", failure.in_use ? Value(Size{failure.in_use->bytes}) : Value()},
                     {"peak_bytes", dump.peak ? Value(Size{dump.peak->bytes}) : Value()},
                     {"bins", bins_table(bins)},
                     {"chunks", chunks},
                     {"size_history", history}};
  document.csv = options.history ? history : chunks;
  std::erase_if(bins, [](const Bin& bin) { return bin.chunks == 0; });
  document.show(bins_table(std::move(bins)));
  document.show(document.csv);
  const bool has_ages = std::ranges::any_of(dump.chunks, [](const Chunk& chunk) { return chunk.action_count != 0; });
  if ((options.history && dump.history.empty()) || (options.rows.sort == "age" && !has_ages)) {
    document.say("This dump has no ages or history: only builds with TENSORFLOW_MEM_DEBUG record them.", Tone::kDoubt);
  }
  return document;
}

}  // namespace mlog
