#include "report/page.h"

#include <algorithm>

#include "answer/labels.h"
#include "report_assets.h"
#include "session/session.h"
#include "summary/words.h"

namespace mlog {
namespace {

constexpr size_t kLargestPage = 1'950'000;
constexpr size_t kRoomForData = kLargestPage - kReportBeforeData.size() - kReportAfterData.size();
// The steps in full get the rest, and what this leaves.
constexpr size_t kRoomForWholeRun = 800'000;
constexpr size_t kLeastRoomForStep = 60'000;
constexpr size_t kMostThinning = 128;
constexpr size_t kMostFailures = 4;
constexpr size_t kMostWarnings = 40;

struct ChartedAllocator {
  const AllocatorPlan& plan;
  AllocatorCurves curves;
  Composition peak;
  std::vector<PieceShare> shares{};
  Json words{};
};

Json allocator_json(const ChartedAllocator& charted, const Run& run, size_t thinning) {
  const Account& account = run.accounts[charted.plan.allocator];
  std::vector<std::string> bands = charted.curves.bands().names;
  std::ranges::transform(bands, bands.begin(), brief_name);
  return {{"name", brief_name(short_allocator_name((*run.names)[charted.plan.allocator]))},
          {"peak_bytes", account.peak.bytes},
          {"is_lower_bound", account.is_lower_bound},
          {"limit_bytes", or_null(account.limit)},
          {"band_noun", charted.curves.bands().noun},
          {"bands", bands},
          {"whole_run", charted.curves.whole_run(thinning)},
          {"by_step", step_bars(run.steps, account, thinning)},
          {"peak", charted.words},
          {"at_peak", peak_shares(charted.shares, run, thinning)},
          {"close_ups", Json::array()}};
}

// The serious ones first.
Json warnings_json(FileWarnings warnings) {
  std::stable_partition(warnings.begin(), warnings.end(),
                        [](const FileWarning& row) { return row.warning.severity() != Severity::kNote; });
  Json rows = Json::array();
  for (const FileWarning& row : std::span(warnings).first(std::min(warnings.size(), kMostWarnings))) {
    rows.push_back({{"code", warning_code(row.warning)},
                    {"is_note", row.warning.severity() == Severity::kNote},
                    {"message", brief_sentence(warning_message(row))}});
  }
  return {{"count", warnings.size()}, {"rows", rows}};
}

// All whose size does not depend on the thinning.
Json words_json(const FileSummary& file, const ReportPlan& plan) {
  const ReplayedLog& log = *file.log;
  const auto has_memory = [&](AllocatorId id) { return log.run.accounts[id].peak.bytes > 0; };
  Json roles = Json::array();
  for (const Role role : kRoles) roles.push_back(role_name(role));
  return {{"file", brief_name(log.title())},
          {"headline", brief_sentence(report_headline(log.run))},
          {"findings", blocks_json(findings_page(file))},
          {"warnings", warnings_json(warnings_of(file))},
          {"roles", roles},
          {"axis", step_axis(log.run.steps)},
          {"step_command", brief_sentence(log.command("report", "--step N -o report.html"))},
          {"chosen_steps", plan.chosen_steps},
          {"allocator_count", std::ranges::count_if(file.selection.allocators(), has_memory)},
          {"failure_count", file.failures.size()},
          {"candidates", blocks_json(candidates_page(file))},
          {"leaks", leak_charts(file)},
          {"forecast",
           {{"is_of_host", file.forecast && !file.forecast->allocator},
            {"words", blocks_json(forecast_page(file))},
            {"chart", forecast_chart(file)}}},
          {"host", {{"words", blocks_json(host_page(file))}, {"chart", host_chart(log.run)}}}};
}

// Long names and many allocators take more room than is usual. Then everything is thinned alike, until it fits.
void add_whole_run(Json& data, const FileSummary& file, std::span<const ChartedAllocator> allocators) {
  for (size_t thinning = 1; thinning <= kMostThinning; thinning *= 2) {
    data["failures"] = Json::array();
    for (const Diagnosis& failure : std::span(file.failures).first(std::min(file.failures.size(), kMostFailures))) {
      data["failures"].push_back(failure_json(failure, *file.log, thinning));
    }
    data["kernels"] = kernel_rows(file, thinning);
    data["allocators"] = Json::array();
    for (const ChartedAllocator& charted : allocators) {
      data["allocators"].push_back(allocator_json(charted, file.log->run, thinning));
    }
    if (script_text(data).size() <= kRoomForWholeRun) return;
  }
}

// Each allocator's most wanted step, then each one's second, and so on while there is room.
void add_close_ups(Json& data, std::span<const ChartedAllocator> allocators) {
  std::vector<std::pair<size_t, size_t>> queue;
  for (size_t allocator = 0; allocator < allocators.size(); ++allocator) {
    for (size_t i = 0; i < allocators[allocator].plan.close_ups.size(); ++i) queue.emplace_back(i, allocator);
  }
  std::ranges::sort(queue);
  size_t used = script_text(data).size();
  for (const auto& [position, allocator] : queue) {
    if (used + kLeastRoomForStep > kRoomForData) return;
    // A huge step leaves some room for those after it.
    size_t room = kRoomForData - used;
    if (std::pair(position, allocator) != queue.back()) room = std::max(room * 3 / 4, kLeastRoomForStep);
    Json close_up = allocators[allocator].curves.close_up(position, room);
    used += script_text(close_up).size() + 1;
    data["allocators"][allocator]["close_ups"].push_back(std::move(close_up));
  }
}

}  // namespace

void write_report(const FileSummary& file, const ReportPlan& plan, std::span<const SampledAllocator> sampled,
                  Output& output) {
  const Run& run = file.log->run;
  const RoleJudge judge = file.selection.only_allocator() ? role_judge_of(run) : role_judge_of(run, file.leaks);
  std::vector<ChartedAllocator> allocators;
  allocators.reserve(sampled.size());
  for (size_t i = 0; i < sampled.size(); ++i) {
    const AllocatorPlan& own = plan.allocators[i];
    ChartedAllocator& charted = allocators.emplace_back(
        ChartedAllocator{own, {run, own, sampled[i], judge}, composition_of_peak(run, own.allocator, judge)});
    charted.shares = shares_of_pieces(pointers_to<Piece>(charted.peak.pieces), *run.names);
    charted.words = blocks_json(peak_page(charted.peak, run, judge));
  }
  Json data = words_json(file, plan);
  add_whole_run(data, file, allocators);
  add_close_ups(data, allocators);
  output << kReportBeforeData << script_text(data) << "\n" << kReportAfterData;
}

}  // namespace mlog
