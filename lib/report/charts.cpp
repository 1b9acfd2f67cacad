#include <algorithm>
#include <set>

#include "answer/labels.h"
#include "kernels/kernels.h"
#include "leaks/words.h"
#include "model/account.h"
#include "oom/words.h"
#include "peak/words.h"
#include "report/page.h"
#include "summary/summary.h"

namespace mlog {
namespace {

constexpr size_t kMostStepBars = 1000;
constexpr size_t kMostSharesOfPeak = 200;
constexpr size_t kMostLeaks = 12;
constexpr size_t kMostLeakPoints = 300;
constexpr size_t kMostHostSamples = 600;
constexpr size_t kMostKernels = 1500;

Json leak_chart(const LeakSite& site, const Run& run) {
  const size_t stride = site.levels.size() / kMostLeakPoints + 1;
  Json levels = Json::array();
  for (size_t i = 0; i < site.levels.size(); i += stride) {
    const auto some = std::span(site.levels).subspan(i, std::min(stride, site.levels.size() - i));
    const Series::Point highest = std::ranges::max(some, {}, &Series::Point::value);
    levels.push_back(Json::array({highest.step, highest.value}));
  }
  return {{"text", brief_sentence(describe_growth(site, run))},
          {"held_by", brief_name(site.held_by.value_or(""))},
          {"is_thinned", stride > 1},
          {"last_step", run.steps.list.back().number},
          {"levels", levels}};
}

// As people read it, but a figure stays a number, to be sorted by.
Json cell_json(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return nullptr;
  if (const std::optional<int64_t> number = as_integer(value)) return *number;
  return brief_name(for_people(value));
}

constexpr size_t kMostPiecesOfPool = 800;
constexpr size_t kHoldersInColour = 7;
constexpr size_t kRowsOfHolders = 10;

// One chunk, or several neighbours that are each too small to see.
struct PoolPiece {
  uint64_t address = 0;
  Bytes bytes = 0;
  Bytes in_use = 0;
  int64_t chunks = 0;
  const ChunkOwner* largest = nullptr;  // Of those in use.
  bool begins_region = false;
  bool in_the_way = false;
};

std::vector<PoolPiece> pool_pieces(const Diagnosis& failure, const std::vector<ChunkOwner>& holders, size_t most) {
  const PoolLayout& layout = failure.layout;
  // Each larger chunk may have a piece of small ones on either side.
  Bytes visible = 0;
  if (holders.size() > most) visible = (layout.in_use + layout.free) / static_cast<Bytes>(most / 2 + 1);
  std::set<uint64_t> in_the_way;
  for (const ChunkOwner& holder : failure.in_the_way) in_the_way.insert(holder.address);
  std::vector<PoolPiece> pieces;
  size_t set_apart = 0;
  for (size_t i = 0; i < holders.size(); ++i) {
    const ChunkOwner& holder = holders[i];
    const bool is_in_the_way = in_the_way.contains(holder.address);
    bool stands_alone = pieces.empty() || std::max(pieces.back().bytes, holder.bytes) > visible;
    if (!stands_alone && set_apart < most / 4 &&
        (layout.begins_region[i] || is_in_the_way != pieces.back().in_the_way)) {
      stands_alone = true;
      ++set_apart;
    }
    if (stands_alone) pieces.push_back({.address = holder.address, .begins_region = layout.begins_region[i]});
    PoolPiece& piece = pieces.back();
    piece.bytes += holder.bytes;
    ++piece.chunks;
    if (is_in_the_way) piece.in_the_way = true;
    if (!layout.chunks[i]->in_use) continue;
    piece.in_use += holder.bytes;
    if (piece.largest == nullptr || holder.bytes > piece.largest->bytes) piece.largest = &holder;
  }
  return pieces;
}

// "dense at train.py:12". Empty if nothing names it.
std::string holder_label(const ChunkOwner& holder, const Names& names) {
  if (holder.kernel.empty()) return "";
  return brief_name(at_place(holder.kernel, names[holder.place()]));
}

Json pool_map(const Diagnosis& failure, const Names& names, size_t thinning) {
  if (!failure.layout.complete || failure.pool <= 0) return nullptr;
  std::vector<std::string> coloured;
  for (const ChunkOwner& holder : failure.holders) {
    if (holder.listed != nullptr || coloured.size() == kHoldersInColour) break;
    const std::string label = holder_label(holder, names);
    if (!label.empty() && std::ranges::count(coloured, label) == 0) coloured.push_back(label);
  }
  const std::vector<ChunkOwner> holders = name_chunks(failure.run.live, failure.layout.chunks, names);
  Json pieces = Json::array();
  for (const PoolPiece& piece : pool_pieces(failure, holders, kMostPiecesOfPool / thinning)) {
    Json& json = pieces.emplace_back(
        Json{{"address", format_address(piece.address)}, {"bytes", piece.bytes}, {"in_use", piece.in_use}});
    if (piece.chunks > 1) json["chunks"] = piece.chunks;
    if (piece.begins_region) json["begins_region"] = true;
    if (piece.in_the_way) json["in_the_way"] = true;
    if (piece.largest == nullptr) continue;
    json["holder"] = holder_label(*piece.largest, names);
    if (const Buffer* buffer = piece.largest->buffer) {
      json["tensor"] = brief_name(tensor_text(buffer->dtype, names[buffer->shape]));
    }
  }
  return {{"requested_bytes", or_null(as_integer(figure_value(failure.request)))},
          {"limit_bytes", or_null(as_integer(figure_value(failure.limit)))},
          {"holders", coloured},
          {"pieces", pieces}};
}

}  // namespace

// A bar stands for several steps of a long run, and shows the highest of them.
Json step_bars(const Steps& steps, const Account& account, size_t thinning) {
  const std::vector<SpanFigures> figures = figures_by_step(steps, account);
  const auto steps_per_bar =
      static_cast<int64_t>(round_stride(static_cast<size_t>(steps.count()), kMostStepBars / thinning));
  Json bars = Json::array();
  for (int64_t step = 0; step < steps.count(); step += steps_per_bar) {
    const StepIndex first = steps.index_of(step);
    const auto some = std::span(figures).subspan(first, steps.index_of(step + steps_per_bar - 1) + 1 - first);
    const StepIndex highest =
        first + static_cast<size_t>(std::ranges::max_element(some, {}, &SpanFigures::peak) - some.begin());
    bars.push_back(Json::array(
        {steps.number_by_ordinal(step), steps.list[highest].number, figures[highest].start, figures[highest].peak}));
  }
  return {{"steps_per_bar", steps_per_bar}, {"bars", bars}};
}

Json peak_shares(std::span<const PieceShare> shares, const Run& run, size_t thinning) {
  const Names& names = *run.names;
  Json rows = Json::array();
  for (const PieceShare& share : shares.first(std::min(shares.size(), kMostSharesOfPeak / thinning))) {
    const Piece& piece = *share.largest;
    rows.push_back({{"label", brief_name(for_people(piece_label(piece, run)))},
                    {"layer", brief_name(names[piece.buffer->place].layer)},
                    {"source", brief_name(names[piece.buffer->place].source)},
                    {"role", role_name(main_role_of(piece))},
                    {"tensor", brief_name(tensor_text(piece.buffer->dtype, names[piece.buffer->shape]))},
                    {"bytes", share.bytes},
                    {"buffers", share.pieces}});
  }
  return rows;
}

Json leak_charts(const Session& session) {
  Json charts = Json::array();
  int64_t count = 0;
  for (const LeakSite& site : leaks_of(session).sites) {
    if (site.verdict() != Verdict::kGrowing || site.levels.empty()) continue;
    ++count;
    if (charts.size() < kMostLeaks) charts.push_back(leak_chart(site, session.run()));
  }
  return {{"any_grows", leaks_of(session).leaked_bytes > 0}, {"count", count}, {"charts", charts}};
}

Json forecast_chart(const Session& session) {
  if (!leak_forecast_of(session)) return nullptr;
  const LeakForecast& forecast = *leak_forecast_of(session);
  if (!forecast.allocator || forecast.fails_at_step <= forecast.last_step) return nullptr;
  constexpr size_t kThinningOfThePast = 5;
  const Run& run = session.run();
  return {{"past", step_bars(run.steps, run.accounts[*forecast.allocator], kThinningOfThePast)},
          {"last_step", forecast.last_step},
          {"last_peak", forecast.last_peak},
          {"bytes_per_step", forecast.bytes_per_step},
          {"limit_bytes", or_null(forecast.limit)},
          {"fails_at_step", or_null(forecast.fails_at_step)}};
}

Json host_chart(const Run& run) {
  const std::span<const HostSample> samples = run.agent.host_samples;
  if (samples.size() < 2) return nullptr;
  const size_t stride = samples.size() / kMostHostSamples + 1;
  std::vector<Time> times;
  Json levels = Json::array();
  for (size_t i = 0; i < samples.size(); i += stride) {
    const HostSample highest =
        std::ranges::max(samples.subspan(i, std::min(stride, samples.size() - i)), {}, &HostSample::own);
    const Bytes in_pools = std::min(highest.in_pools, highest.own);
    times.push_back(highest.time);
    levels.push_back(Json::array({highest.own - in_pools, in_pools}));
  }
  return {{"is_thinned", stride > 1},
          {"times", differences(times)},
          {"steps", step_numbers_at(run.steps, times)},
          {"levels", levels}};
}

Json kernel_rows(const Session& session, size_t thinning) {
  Columns<KernelRow> columns =
      kernel_columns(session.names(), session.run().accounts, GroupBy::kKernel, KernelDetail::kFull);
  std::erase_if(columns, [](const Column<KernelRow>& column) { return column.heading.empty(); });
  Json headings = Json::array();
  for (const Column<KernelRow>& column : columns) headings.push_back(column.heading);
  Json rows = Json::array();
  for (const KernelRow& row : std::span(*kernels_by_peak_of(session))
                                  .first(std::min(kernels_by_peak_of(session)->size(), kMostKernels / thinning))) {
    Json& cells = rows.emplace_back(Json::array());
    for (const Column<KernelRow>& column : columns) cells.push_back(cell_json(column.value(row)));
  }
  return {{"count", kernels_by_peak_of(session)->size()}, {"headings", headings}, {"rows", rows}};
}

Json failure_json(const Diagnosis& failure, const Session& session, size_t thinning) {
  Page cause;
  add_failure_cause(cause, session, failure, 1);
  if (failure.in_use && failure.has_dump()) cause.add_table(failure_figures_table({&failure, 1}));
  Page holders;
  add_failure_holders(holders, failure, session.names(), {.top = kRowsOfHolders});
  // Where nothing names the chunks, their sizes are all that there is to go by.
  if (failure.holders.empty() && !failure.layout.chunks.empty()) {
    holders.add_paragraph("The largest chunks:");
    holders.add_table(chunks_answer(session, failure, {.rows = {.sort = "size", .top = kRowsOfHolders}}).csv);
  }
  Json advice = Json::array();
  for (const std::string& sentence : advice_for(failure, session)) advice.push_back(brief_sentence(sentence));
  return {{"cause", blocks_json(cause)},
          {"advice", advice},
          {"holders", blocks_json(holders)},
          {"pool", pool_map(failure, session.names(), thinning)}};
}

}  // namespace mlog
