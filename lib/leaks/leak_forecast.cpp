#include "leaks/leak_forecast.h"

#include <algorithm>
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
Bytes peak_by_the_end(const Steps& steps, const std::vector<SpanFigures>& figures, Bytes bytes_per_step) {
  double highest = 0;
  for (StepIndex i = steps.index_of(middle_of(steps.count())); i < figures.size(); ++i) {
    const int64_t steps_since = steps.count() - steps.list[i].ordinal - steps.list[i].count;
    const double leaked_since = static_cast<double>(steps_since) * static_cast<double>(bytes_per_step);
    highest = std::max(highest, static_cast<double>(figures[i].peak) + leaked_since);
  }
  return to_size(highest);
}

LeakForecast forecast_for_allocator(LeakForecast forecast, const Steps& steps, const Account& account) {
  const std::vector<SpanFigures> figures = figures_by_step(steps, account);
  forecast.last_peak = peak_by_the_end(steps, figures, forecast.bytes_per_step);
  if (!forecast.limit) forecast.limit = account.limit;
  if (!forecast.limit) return forecast;
  forecast.fails_at_step = first_step_over(forecast, *forecast.limit);
  const auto over = std::ranges::find_if(figures, [&](const SpanFigures& step) { return step.peak > forecast.limit; });
  if (over != figures.end()) forecast.fails_at_step = steps.list[static_cast<size_t>(over - figures.begin())].number;
  return forecast;
}

LeakForecast forecast_for_process(const HostGrowth& host, Bytes per_step, const Steps& steps,
                                  std::optional<Bytes> limit) {
  LeakForecast forecast{std::nullopt, per_step, host.peak_rss, steps.list.back().number, limit};
  forecast.may_stop = host.held_by || (host.split.cause && host.split.cause->kind != CauseKind::kNative);
  if (!limit) return forecast;
  forecast.fails_at_step = first_step_over(forecast, *limit);
  if (host.peak_rss <= *limit) return forecast;
  const int64_t before = std::max<int64_t>(0, steps.count() - 1 - (host.peak_rss - *limit) / forecast.bytes_per_step);
  forecast.fails_at_step = steps.number_by_ordinal(before);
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
      found.back().may_stop = site.held_by.has_value();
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
  const auto is_on_device = [&](const LeakForecast& each) {
    return allocator_traits((*run.names)[each.allocator.value()]).on_device();
  };
  const bool limits_process = forecasts.empty() || (leaks.host_leads() && !is_on_device(forecasts.front()));
  if (!limits_process) forecasts.front().limit = limit;
  Bytes of_process = leaks.host && leaks.host_grows() ? leaks.host->bytes_per_step().value_or(0) : 0;
  for (LeakForecast& forecast : forecasts) {
    forecast = forecast_for_allocator(forecast, steps, run.accounts[forecast.allocator.value()]);
    if (!is_on_device(forecast)) of_process = std::min(of_process + forecast.bytes_per_step, kMaxBytes);
  }
  if (leaks.host && of_process > 0) {
    const bool has_own_limit = limits_process && limit;
    LeakForecast process =
        forecast_for_process(*leaks.host, of_process, steps, has_own_limit ? limit : run.agent.machine_memory);
    process.is_limit_of_machine = !has_own_limit;
    if (!leaks.host_leads() && !forecasts.empty()) process.may_stop = forecasts.front().may_stop;
    // A limit that was asked about is answered for, unless something else grows and ends the job sooner.
    if (limits_process || !limit || leaks.host_grows()) forecasts.push_back(process);
  }
  if (forecasts.empty()) return std::nullopt;
  return std::ranges::min(forecasts, {},
                          [](const LeakForecast& each) { return each.fails_at_step.value_or(INT64_MAX); });
}

}  // namespace mlog
