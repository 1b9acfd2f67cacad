#include <algorithm>
#include <map>

#include "answer/labels.h"
#include "leaks/words.h"
#include "model/account.h"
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

// A site's levels are taken between steps, so they lack what its last step added. These go on to the run's last step,
// and reach the size that `leaks` gives.
std::vector<Series::Point> levels_to_end(const LeakSite& site, const Steps& steps) {
  const Buffer& newest = *site.buffers.back();
  const int64_t last_step = steps.list.back().last_number();
  const int64_t complete = steps.number_at(newest.owner, newest.born).value_or(last_step);
  std::map<int64_t, Bytes> levels;
  for (const Series::Point& point : site.levels) levels[point.step] = point.value;
  levels[complete] = site.bytes;
  if (!site.released_at_step) levels.erase(levels.upper_bound(complete), levels.end());
  levels.try_emplace(last_step, levels.rbegin()->second);
  std::vector<Series::Point> points;
  points.reserve(levels.size());
  for (const auto& [step, bytes] : levels) points.push_back({step, bytes});
  return points;
}

Json leak_chart(const LeakSite& site, const Run& run) {
  const std::vector<Series::Point> points = levels_to_end(site, run.steps);
  const size_t stride = points.size() / kMostLeakPoints + 1;
  Json levels = Json::array();
  for (size_t i = 0; i + 1 < points.size(); i += stride) {
    const auto some = std::span(points).subspan(i, std::min(stride, points.size() - 1 - i));
    const Series::Point highest = std::ranges::max(some, {}, &Series::Point::value);
    levels.push_back(Json::array({highest.step, highest.value}));
  }
  levels.push_back(Json::array({points.back().step, points.back().value}));
  return {{"text", brief_sentence(describe_growth(site, run))},
          {"held_by", brief_name(site.held_by.value_or(""))},
          {"is_thinned", stride > 1},
          {"levels", levels}};
}

}  // namespace

// A bar stands for several steps of a long run, and shows the highest of them. Its last figure is the number of folded
// steps that share that peak.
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
    bars.push_back(
        Json::array({steps.number_by_ordinal(step), steps.list[highest].number, figures[highest].start,
                     figures[highest].peak, steps.has_every_event(highest) ? 0 : steps.list[highest].count}));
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
  // The process was killed before the agent could take another sample.
  if (const std::optional<LastRise>& rise = run.agent.last_rise) {
    const Bytes own = samples.back().own + rise->bytes;
    const Bytes outside = std::clamp<Bytes>(samples.back().outside_pools() + rise->outside_pools, 0, own);
    times.push_back(std::max(times.back(), run.steps.end_time));
    levels.push_back(Json::array({outside, own - outside}));
  }
  return {{"is_thinned", stride > 1},
          {"times", differences(times)},
          {"steps", step_numbers_at(run.steps, times)},
          {"phases", phases_at(run.steps, times)},
          {"levels", levels}};
}

}  // namespace mlog
