#include "leaks/leak_forecast.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "leaks/by_loop.h"
#include "model/account.h"
#include "tf/allocators.h"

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

LeakForecast forecast_for_process(const HostGrowth& host, const Steps& steps, std::optional<Bytes> limit) {
  LeakForecast forecast{std::nullopt, host.bytes_per_step().value_or(0), host.peak_rss, steps.list.back().number,
                        limit};
  forecast.has_holder = host.held_by.has_value();
  if (!limit) return forecast;
  forecast.fails_at_step = first_step_over(forecast, *limit);
  if (host.peak_rss <= *limit) return forecast;
  const auto steps_over = static_cast<size_t>((host.peak_rss - *limit) / forecast.bytes_per_step);
  forecast.fails_at_step = steps.list[steps.list.size() - 1 - std::min(steps_over, steps.list.size() - 1)].number;
  return forecast;
}

// One for each allocator that leaks, with its rate. The devices come first, and then the worse leaks.
std::vector<LeakForecast> leaking_allocators(const Leaks& leaks, const Names& names, const Steps& steps) {
  std::vector<LeakForecast> found;
  std::map<AllocatorId, std::vector<const LeakSite*>> sites;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing || site.bytes_per_step.value_or(0) == 0) continue;
    if (!sites.contains(site.allocator)) {
      found.push_back({.allocator = site.allocator, .last_step = steps.list.back().number});
      found.back().has_holder = site.held_by.has_value();
    }
    sites[site.allocator].push_back(&site);
  }
  for (LeakForecast& each : found) {
    each.bytes_per_step = leak_per_step(sites[each.allocator.value()], steps.phases).value();
  }
  std::stable_partition(found.begin(), found.end(), [&](const LeakForecast& each) {
    return allocator_traits(names[each.allocator.value()]).on_device();
  });
  return found;
}

}  // namespace

std::optional<LeakForecast> forecast_leak(const Leaks& leaks, const Run& run, std::optional<Bytes> limit) {
  const Steps& steps = run.steps;
  if (steps.list.empty()) return std::nullopt;
  std::vector<LeakForecast> forecasts = leaking_allocators(leaks, *run.names, steps);
  if (forecasts.empty()) {
    if (!leaks.host_grows() || leaks.host->bytes_per_step().value_or(0) <= 0) return std::nullopt;
    return forecast_for_process(*leaks.host, steps, limit);
  }
  forecasts.front().limit = limit;
  for (LeakForecast& forecast : forecasts)
    forecast = forecast_for_allocator(forecast, steps, run.accounts[forecast.allocator.value()]);
  return std::ranges::min(forecasts, {},
                          [](const LeakForecast& each) { return each.fails_at_step.value_or(INT64_MAX); });
}

}  // namespace mlog
