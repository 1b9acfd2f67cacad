#include "view/report_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analyze/diagnosis.h"
#include "analyze/peak_contents.h"
#include "analyze/step_peaks.h"
#include "base/text.h"
#include "render/grid.h"
#include "render/json.h"
#include "report_assets.h"
#include "view/failure_words.h"
#include "view/kernels_view.h"
#include "view/leaks_view.h"
#include "view/steps_view.h"
#include "view/summary_view.h"

namespace mlog {
namespace {

constexpr size_t kMostAllocators = 6;
constexpr size_t kMostStepBars = 400;
constexpr size_t kMostKernelsAtPeak = 200;
constexpr size_t kMostKernels = 1500;
constexpr size_t kMostLeaks = 12;
constexpr size_t kMostLeakPoints = 300;
constexpr size_t kMostFailures = 4;
constexpr Bytes kFinestPoolPiece = 400;  // Pieces to a pool.
constexpr size_t kLongestName = 200;

std::string brief(std::string_view name) { return shorten(printable(name), kLongestName); }

TablePtr findings_table(const Subject& subject, const Selection& selection, const Leaks& leaks,
                        std::span<const Diagnosis> failures) {
  const Run& run = subject.run;
  std::vector<Paragraph> findings;
  if (!failures.empty()) findings.push_back({failure_finding(failures), Tone::kBad});
  if (!run.allocators.empty()) findings.push_back(leak_finding(run, selection, leaks));
  for (const AllocatorId allocator : charted_allocators(run, selection)) {
    const Peak peak = peak_of(run, allocator);
    std::string text = fmt::format("{} peaked at {}{}.", subject.names()[allocator],
                                   format_size(peak.bytes.value_or(0)), when(run, peak.step));
    if (const auto shares = shares_by_kernel(peak.buffers, subject.names()); !shares.empty()) {
      text += fmt::format(" {} held the most: {}.", brief(subject.names()[shares.front().kernel]),
                          format_size(shares.front().bytes));
    }
    findings.push_back({text});
  }
  static constexpr std::array kTones{"plain", "plain", "good", "bad", "doubt"};
  return make_table<Paragraph>(
      std::move(findings),
      {{"text", "", [](const Paragraph& row) { return shorten(printable(row.text), 4 * kLongestName); }},
       {"tone", "", [](const Paragraph& row) { return std::string(kTones.at(static_cast<size_t>(row.tone))); }}});
}

// A bar stands for several steps of a long run, and shows the highest of them.
TablePtr step_bars(const Run& run, AllocatorId allocator) {
  struct Bar {
    StepIndex first;
    StepIndex highest;
    SpanFigures figures;
  };
  const std::vector<SpanFigures> figures = figures_by_step(run, allocator);
  const size_t steps_per_bar = (figures.size() + kMostStepBars - 1) / kMostStepBars;
  std::vector<Bar> bars;
  for (StepIndex step = 0; step < figures.size(); ++step) {
    if (step % steps_per_bar == 0) bars.push_back({step, step, figures[step]});
    if (figures[step].peak > bars.back().figures.peak) bars.back() = {bars.back().first, step, figures[step]};
  }
  const std::vector<Step>& steps = run.steps.list;
  return make_table<Bar>(std::move(bars),
                         {{"first", "", [&](const Bar& bar) { return steps[bar.first].number; }},
                          {"time", "", [&](const Bar& bar) { return run.spans[steps[bar.first].span].first; }},
                          {"step", "", [&](const Bar& bar) { return steps[bar.highest].number; }},
                          {"start", "", [](const Bar& bar) { return bar.figures.start; }},
                          {"peak", "", [](const Bar& bar) { return bar.figures.peak; }}});
}

TablePtr shares_table(const Run& run, AllocatorId allocator) {
  using Row = KernelShare;
  const Names& names = *run.names;
  return make_table<Row>(shares_by_kernel(peak_of(run, allocator).buffers, names),
                         {{"kernel", "", [&](const Row& row) { return brief(names[row.kernel]); }},
                          {"bytes", "", [](const Row& row) { return row.bytes; }},
                          {"buffers", "", [](const Row& row) { return row.buffers; }},
                          {"tensor", "", [&](const Row& row) { return tensor_value(names, row.largest); }}},
                         {.top = kMostKernelsAtPeak});
}

TablePtr points_table(const Run& run, const MemoryCurve& curve) {
  using Row = MemoryCurve::Point;
  const auto scope_count = static_cast<std::ptrdiff_t>(curve.scopes.size());
  return make_table<Row>(
      curve.points, {{"time", "", [](const Row& point) { return point.time; }},
                     {"step", "", [&](const Row& point) { return maybe<int64_t>(run.steps.number_at(point.span)); }},
                     {"stack", "", [=](const Row& point) {
                        return Integers{{point.by_scope.begin(), point.by_scope.begin() + scope_count}};
                      }}});
}

TablePtr allocators_table(const Run& run, std::vector<MemoryCurve> curves) {
  using Row = MemoryCurve;
  for (MemoryCurve& curve : curves) std::ranges::transform(curve.scopes, curve.scopes.begin(), brief);
  return make_table<Row>(std::move(curves),
                         {{"name", "", [&](const Row& row) { return brief((*run.names)[row.allocator]); }},
                          {"peak_bytes", "", [&](const Row& row) { return run.account(row.allocator).peak; }},
                          {"peak_time", "", [&](const Row& row) { return run.account(row.allocator).peak_time; }},
                          {"scopes", "", [](const Row& row) { return row.scopes; }},
                          {"points", "", [&](const Row& row) { return points_table(run, row); }},
                          {"steps", "", [&](const Row& row) { return step_bars(run, row.allocator); }},
                          {"at_peak", "", [&](const Row& row) { return shares_table(run, row.allocator); }}});
}

TablePtr levels_table(const Run& run, const LeakSite& site) {
  std::vector<Level> levels;
  const size_t stride = site.levels.size() / kMostLeakPoints + 1;
  for (size_t i = 0; i < site.levels.size(); i += stride) levels.push_back(site.levels[i]);
  levels.push_back({std::ssize(run.steps.list) - 1, site.levels.back().held});
  return make_table<Level>(
      std::move(levels),
      {{"step", "", [&](const Level& level) { return run.steps.list[static_cast<size_t>(level.step)].number; }},
       {"bytes", "", [](const Level& level) { return level.held; }}});
}

TablePtr leaks_table(const Run& run, std::vector<LeakSite> sites) {
  using Row = LeakSite;
  std::erase_if(sites, [](const LeakSite& site) { return site.verdict != Verdict::kGrowing; });
  return make_table<Row>(
      std::move(sites),
      {{"kernel", "", [&](const Row& site) { return brief((*run.names)[site.kernel()]); }},
       {"text", "", [&](const Row& site) { return shorten(printable(describe_growth(run, site)), 3 * kLongestName); }},
       {"tensor", "", [&](const Row& site) { return tensor_value(*run.names, &site.newest()); }},
       {"levels", "", [&](const Row& site) { return levels_table(run, site); }}},
      {.top = kMostLeaks});
}

// Chunks too small to see are joined to their small neighbours.
TablePtr pool_table(const Names& names, const Diagnosis& failure) {
  struct Piece {
    Holder holder;
    Bytes in_use;
    bool begins_region;
    bool in_the_way;
  };
  const PoolLayout& layout = failure.layout;
  const Bytes visible = (layout.in_use + layout.free) / kFinestPoolPiece;
  IntegerMap<uint64_t, bool> in_the_way;
  for (const Holder& holder : failure.in_the_way) in_the_way[holder.address] = true;
  std::vector<Piece> pieces;
  const std::vector<Holder> holders =
      layout.complete ? name_chunks(*failure.logged, layout.chunks, names) : std::vector<Holder>();
  for (size_t i = 0; i < holders.size(); ++i) {
    const Piece piece{holders[i], layout.chunks[i]->in_use ? holders[i].bytes : 0, layout.begins_region[i],
                      in_the_way.contains(holders[i].address)};
    if (pieces.empty() || std::max(pieces.back().holder.bytes, piece.holder.bytes) > visible) {
      pieces.push_back(piece);
      continue;
    }
    Piece& last = pieces.back();
    last.holder = {"", last.holder.bytes + piece.holder.bytes, last.holder.buffers + 1, last.holder.address};
    last.in_use += piece.in_use;
    last.in_the_way = last.in_the_way || piece.in_the_way;
  }
  return make_table<Piece>(
      std::move(pieces),
      {{"address", "", [](const Piece& piece) { return fmt::format("{:#x}", piece.holder.address); }},
       {"bytes", "", [](const Piece& piece) { return piece.holder.bytes; }},
       {"in_use", "", [](const Piece& piece) { return piece.in_use; }},
       {"chunks", "", [](const Piece& piece) { return piece.holder.buffers; }},
       {"kernel", "", [](const Piece& piece) { return shorten(printable(piece.holder.kernel), kLongestName / 3); }},
       {"region", "", [](const Piece& piece) { return piece.begins_region; }},
       {"blocks", "", [](const Piece& piece) { return piece.in_the_way; }}});
}

TablePtr failures_table(const Run& run, std::span<const Diagnosis> failures) {
  using Row = const Diagnosis*;
  std::vector<Row> rows;
  for (const Diagnosis& failure : failures) rows.push_back(&failure);
  return make_table<Row>(
      std::move(rows),
      {{"allocator", "", [](Row row) { return brief(row->failure().allocator); }},
       {"time", "", [&](Row row) { return row->logged->run == run.number ? Value(row->logged->time) : Value(); }},
       {"request", "", [](Row row) { return describe_request(*row); }},
       {"verdict", "", [](Row row) { return describe_verdict(*row); }},
       {"requested_bytes", "", [](Row row) { return row->request ? Value(row->request->bytes) : Value(); }},
       {"advice", "", [](Row row) { return advice_for(*row); }},
       {"pool", "", [&](Row row) { return pool_table(*run.names, *row); }}},
      {.top = kMostFailures});
}

}  // namespace

std::vector<AllocatorId> charted_allocators(const Run& run, const Selection& selection) {
  std::vector<AllocatorId> allocators = selection.allocators();
  std::erase_if(allocators, [&](AllocatorId id) { return run.account(id).peak == 0; });
  allocators.resize(std::min(allocators.size(), kMostAllocators));
  return allocators;
}

size_t points_per_curve(size_t curve_count) { return 1400 / std::max<size_t>(curve_count, 2); }

void write_report(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals,
                  std::vector<MemoryCurve> curves, Output& output) {
  const Run& run = subject.run;
  const Leaks leaks = find_leaks(run, selection);
  const std::vector<Diagnosis> failures = diagnose_failures(run, {});
  const auto kernel_count = std::ssize(totals);
  std::ranges::stable_sort(totals, std::greater(), &KernelRow::at_peak);
  totals.resize(std::min(totals.size(), kMostKernels));
  for (KernelRow& row : totals) row.name = brief(row.name);

  Document data = begin_document(subject, selection);
  data.warn(leaks.warnings);
  data.fields = {
      {"file", printable(subject.name)},
      {"headline", run.allocators.empty() ? "" : printable(describe_log(run) + ". " + describe_step_source(run))},
      {"end_time", run.end_time},
      {"findings", findings_table(subject, selection, leaks, failures)},
      {"allocators", allocators_table(run, std::move(curves))},
      {"leaks", leaks_table(run, leaks.sites)},
      {"failures", failures_table(run, failures)},
      {"kernel_count", int64_t{kernel_count}},
      {"kernels", kernels_table(run, std::move(totals), GroupBy::kKernel, {})}};
  output << kReportBeforeData;
  write_json(data, output);
  output << kReportAfterData;
}

}  // namespace mlog
