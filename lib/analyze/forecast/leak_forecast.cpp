#include "analyze/forecast/leak_forecast.h"

#include <algorithm>
#include <cmath>

#include "analyze/step_peaks.h"

namespace mlog {
namespace {

int64_t first_step_over(const LeakForecast& forecast, Bytes limit) {
  const Bytes room = std::max<Bytes>(0, limit - forecast.last_peak);
  return std::min(forecast.last_step, kMaxBytes) + room / forecast.bytes_per_step + 1;
}

// Each late step's peak, with what has leaked since. The last alone may be short, and an earlier one may validate.
Bytes peak_by_the_end(const std::vector<SpanFigures>& figures, Bytes bytes_per_step) {
  double highest = 0;
  for (size_t i = figures.size() / 2; i < figures.size(); ++i) {
    const double leaked_since = static_cast<double>(figures.size() - 1 - i) * static_cast<double>(bytes_per_step);
    highest = std::max(highest, static_cast<double>(figures[i].peak) + leaked_since);
  }
  return std::llround(std::min(highest, static_cast<double>(kMaxBytes)));
}

LeakForecast forecast_for_allocator(LeakForecast forecast, const Steps& steps, const Account& account) {
  const std::vector<SpanFigures> figures = figures_by_step(steps, account);
  forecast.last_peak = peak_by_the_end(figures, forecast.bytes_per_step);
  if (!forecast.limit) forecast.limit = account.limit;
  if (!forecast.limit) return forecast;
  forecast.fails_at_step = first_step_over(forecast, *forecast.limit);
  const auto over = std::ranges::find_if(figures, [&](const SpanFigures& step) { return step.peak > forecast.limit; });
  if (over != figures.end()) forecast.fails_at_step = steps.list[static_cast<size_t>(over - figures.begin())].number;
  return forecast;
}

}  // namespace

std::optional<LeakForecast> forecast_leak(const Leaks& leaks, const Steps& steps, const Accounts& accounts,
                                          std::optional<Bytes> limit) {
  if (steps.list.empty()) return std::nullopt;
  LeakForecast forecast{.last_step = steps.list.back().number, .limit = limit};
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing || site.bytes_per_step.value_or(0) == 0) continue;
    if (!forecast.allocator) forecast.allocator = site.allocator;
    if (site.allocator == forecast.allocator) forecast.bytes_per_step += site.bytes_per_step.value_or(0);
  }
  if (forecast.allocator) return forecast_for_allocator(forecast, steps, accounts[*forecast.allocator]);

  if (!leaks.host_grows() || leaks.host->bytes_per_step().value_or(0) <= 0) return std::nullopt;
  forecast.bytes_per_step = leaks.host->bytes_per_step().value_or(0);
  forecast.last_peak = leaks.host->peak_rss;
  if (limit) forecast.fails_at_step = first_step_over(forecast, *limit);
  return forecast;
}

}  // namespace mlog
