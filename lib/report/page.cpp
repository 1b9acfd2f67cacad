#include "report/page.h"

#include <algorithm>

#include "answer/warning_words.h"
#include "base/containers.h"
#include "report/report.h"
#include "report_assets.h"
#include "session/session.h"
#include "summary/summary.h"
#include "tf/allocators.h"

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
  std::vector<PieceShare> shares;
  Json words;
};

Json allocator_json(const ChartedAllocator& charted, const Run& run, size_t thinning) {
  const Account& account = run.accounts[charted.plan.allocator];
  std::vector<std::string> bands = charted.curves.bands().names;
  std::ranges::transform(bands, bands.begin(), brief_name);
  return {{"name", brief_name(short_allocator_name((*run.names)[charted.plan.allocator]))},
          {"peak_bytes", account.peak.bytes},
          {"peak_word", peak_word(run, account)},
          {"limit_bytes", or_null(account.limit)},
          {"band_noun", charted.curves.bands().noun},
          {"bands", bands},
          {"whole_run", charted.curves.whole_run(thinning)},
          {"by_step", step_bars(run.steps, account, thinning)},
          {"peak", charted.words},
          {"at_peak", peak_shares(charted.shares, run, thinning)},
          {"detailed_steps", Json::array()}};
}

// The serious ones first.
Json warnings_json(Warnings warnings) {
  std::stable_partition(warnings.begin(), warnings.end(),
                        [](const Warning& row) { return row.severity() != Severity::kNote; });
  Json rows = Json::array();
  for (const Warning& row : std::span(warnings).first(std::min(warnings.size(), kMostWarnings))) {
    rows.push_back({{"code", warning_code(row)},
                    {"is_note", row.severity() == Severity::kNote},
                    {"message", brief_sentence(warning_message(row))}});
  }
  return {{"count", warnings.size()}, {"rows", rows}};
}

// Whether the process's RAM is what most needs looking at.
bool host_comes_first(const Session& session) {
  const Leaks& leaks = leaks_of(session);
  const std::vector<Diagnosis>& failures = failures_of(session);
  if (!failures.empty() && failures.front().cause() == FailureCause::kHostMemory) return true;
  return leaks.host_leads() || (leaks.host_rises() && leaks.leaked_bytes.value_or(0) == 0);
}

// All whose size does not depend on the thinning.
Json words_json(const Session& session, const ReportPlan& plan) {
  const auto has_memory = [&](AllocatorId id) { return session.run().accounts[id].peak.bytes > 0; };
  Json roles = Json::array();
  for (const Role role : kRoles) roles.push_back(role_name(role));
  return {{"file", brief_name(session.title())},
          {"headline", brief_sentence(report_headline(session.run()))},
          {"findings", blocks_json(findings_page(session))},
          {"warnings", warnings_json(summary_warnings(session))},
          {"roles", roles},
          {"is_snapshot", session.run().agent.is_snapshot},
          {"axis", step_axis(session.run().steps)},
          {"step_command", brief_sentence(session.command("report", "--step N -o report.html"))},
          {"chosen_steps", plan.chosen_steps},
          {"allocator_count", std::ranges::count_if(session.selection().allocators(), has_memory)},
          {"failure_count", failures_of(session).size()},
          {"candidates", blocks_json(candidates_page(session))},
          {"leaks", leak_charts(session)},
          {"forecast",
           {{"is_of_host",
             leaks_of(session).host_leads() && leak_forecast_of(session) && !leak_forecast_of(session)->allocator},
            {"words", blocks_json(forecast_page(session))},
            {"chart", forecast_chart(session)}}},
          {"host",
           {{"leads", host_comes_first(session)},
            {"words", blocks_json(host_page(session))},
            {"chart", host_chart(session.run())}}}};
}

// Long names and many allocators take more room than is usual. Then everything is thinned alike, until it fits.
void add_whole_run(Json& data, const Session& session, std::span<const ChartedAllocator> allocators) {
  for (size_t thinning = 1; thinning <= kMostThinning; thinning *= 2) {
    data["failures"] = Json::array();
    for (const Diagnosis& failure :
         std::span(failures_of(session)).first(std::min(failures_of(session).size(), kMostFailures))) {
      data["failures"].push_back(failure_json(failure, session, thinning));
    }
    data["kernels"] = kernel_rows(session, thinning);
    data["allocators"] = Json::array();
    for (const ChartedAllocator& charted : allocators) {
      data["allocators"].push_back(allocator_json(charted, session.run(), thinning));
    }
    if (script_text(data).size() <= kRoomForWholeRun) return;
  }
}

// Each allocator's most wanted step, then each one's second, and so on while there is room.
void add_detailed_steps(Json& data, std::span<const ChartedAllocator> allocators) {
  std::vector<std::pair<size_t, size_t>> queue;
  for (size_t allocator = 0; allocator < allocators.size(); ++allocator) {
    for (size_t i = 0; i < allocators[allocator].plan.detailed_steps.size(); ++i) queue.emplace_back(i, allocator);
  }
  std::ranges::sort(queue);
  size_t used = script_text(data).size();
  for (const auto& [position, allocator] : queue) {
    if (used + kLeastRoomForStep > kRoomForData) return;
    // A huge step leaves some room for those after it.
    size_t room = kRoomForData - used;
    if (std::pair(position, allocator) != queue.back()) room = std::max(room * 3 / 4, kLeastRoomForStep);
    Json detailed_step = allocators[allocator].curves.detailed_step(position, room);
    used += script_text(detailed_step).size() + 1;
    data["allocators"][allocator]["detailed_steps"].push_back(std::move(detailed_step));
  }
}

}  // namespace

void write_report(const Session& session, const Filters& steps_in_full, Output& output) {
  const Run& run = session.run();
  const ReportPlan plan =
      plan_report(run, Selection(run, {steps_in_full.step, session.filters().allocator, {}, steps_in_full.phase}));
  const std::vector<SampledAllocator> sampled = sample_again(session, plan.sampling());
  std::vector<ChartedAllocator> allocators;
  allocators.reserve(sampled.size());
  for (size_t i = 0; i < sampled.size(); ++i) {
    const AllocatorPlan& own = plan.allocators[i];
    const Composition& peak = peak_composition_of(session, own.allocator);
    allocators.push_back({own,
                          {run, own, sampled[i], role_judge_of(session)},
                          shares_of_pieces(pointers_to<Piece>(peak.pieces), *run.names),
                          blocks_json(peak_page(session, own.allocator))});
  }
  Json data = words_json(session, plan);
  add_whole_run(data, session, allocators);
  add_detailed_steps(data, allocators);
  output << kReportBeforeData << script_text(data) << "\n" << kReportAfterData;
}

}  // namespace mlog
