#include "analyze/forecast/batch_forecast.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tf/allocators.h"

namespace mlog {
namespace {

// How far the requested peak may be off, at up to eight times the larger run's batch.
constexpr double kErrorOfRequestedPeak = 0.15;
constexpr double kUsualErrorOfRequestedPeak = 0.08;
// Threads order the requests anew in each run, which can add this much where a replay has none.
constexpr double kPaddingByChance = 1.25;
// Which chunk a request gets turns on small differences, so batches this much smaller and larger are replayed too.
constexpr std::array kNearbyBatches{0.9, 0.95, 1.0, 1.05, 1.1};
// A chunk is never twice its request, so a wider range would say nothing.
constexpr double kWidestRange = 2;

// The search for the largest batch goes down in steps of this size.
constexpr double kSearchStep = 1.025;
// A batch is taken to fit only if those up to so many steps larger do, and those so many steps smaller.
constexpr int kStepsOfMarginAbove = 3;
constexpr int kStepsOfMarginBelow = 2;

Bytes times(Bytes bytes, double factor) {
  return std::llround(std::min(static_cast<double>(bytes) * factor, static_cast<double>(kMaxBytes)));
}

// The ratio of the peak to the requested peak. A batch that does not fit is replayed without the limit.
double padding_at(const BatchModel& model, double batch, const ForecastPool& pool) {
  if (!pool.pads) return 1;
  std::optional<Bytes> peak = model.peak_in_pool(batch, {pool.limit.value_or(kMaxBytes), pool.grows});
  if (!peak) peak = model.peak_in_pool(batch, {.grows = pool.grows});
  const Bytes requested = std::max<Bytes>(model.requested_peak(batch), 1);
  return static_cast<double>(peak.value_or(requested)) / static_cast<double>(requested);
}

int64_t largest_without_padding(const BatchModel& model, Bytes limit) {
  int64_t fits = 0;
  int64_t too_large = kLargestBatch + 1;
  while (too_large - fits > 1) {
    const int64_t middle = fits + (too_large - fits) / 2;
    if (model.requested_peak(static_cast<double>(middle)) <= limit) {
      fits = middle;
    } else {
      too_large = middle;
    }
  }
  return fits;
}

}  // namespace

ForecastPool pool_like(const Account& account, std::string_view allocator, std::optional<Bytes> limit) {
  const AllocatorTraits traits = allocator_traits(allocator);
  if (!limit) limit = account.limit;
  return {traits.is_bfc, traits.is_bfc && (traits.on_cpu || account.regions.count > 1), limit};
}

PeakForecast forecast_peak(const BatchModel& model, int64_t batch, const ForecastPool& pool) {
  const auto examples = static_cast<double>(batch);
  PeakForecast forecast{.batch = batch, .requested = model.requested_peak(examples)};
  const double padding = padding_at(model, examples, pool);
  forecast.peak = times(forecast.requested, padding);

  std::array<double, kNearbyBatches.size()> paddings{};
  std::ranges::transform(kNearbyBatches, paddings.begin(),
                         [&](double factor) { return padding_at(model, examples * factor, pool); });
  // If the paddings differ by more than the range has room for, it keeps to the likelier end, which is the low one.
  const double most_padding = std::max(std::ranges::max(paddings), pool.pads ? kPaddingByChance : 1);
  const double highest_in_range =
      std::max(kWidestRange * (1 - kUsualErrorOfRequestedPeak), padding * (1 + kUsualErrorOfRequestedPeak));
  forecast.high = times(forecast.requested, std::min(most_padding * (1 + kErrorOfRequestedPeak), highest_in_range));
  forecast.low =
      std::max(times(forecast.requested, 1 - kErrorOfRequestedPeak), times(forecast.high + 1, 1 / kWidestRange));
  forecast.low = std::min(forecast.low, forecast.peak);

  const double smaller = examples * kNearbyBatches.front();
  const double slope = static_cast<double>(forecast.requested - model.requested_peak(smaller)) / (examples - smaller);
  forecast.per_example = std::min<Bytes>(std::llround(slope), forecast.requested / batch);
  forecast.fixed = forecast.requested - forecast.per_example * batch;
  return forecast;
}

bool may_err_low(const BatchModel& model, const PeakForecast& forecast) {
  return model.unseen_growth(static_cast<double>(forecast.batch)) >
         kErrorOfRequestedPeak * static_cast<double>(forecast.requested);
}

PeakForecast within_limit(PeakForecast forecast, Bytes limit) {
  for (Bytes* figure : {&forecast.low, &forecast.peak, &forecast.high})
    *figure = std::min(*figure, std::max(limit, forecast.requested));
  return forecast;
}

int64_t largest_batch(const BatchModel& model, const ForecastPool& pool) {
  const PoolRules rules{pool.limit.value(), pool.grows};
  int fitting_in_a_row = 0;
  auto batch = static_cast<double>(largest_without_padding(model, rules.limit) + 1);
  for (; batch * std::pow(kSearchStep, kStepsOfMarginBelow) >= 1; batch /= kSearchStep) {
    fitting_in_a_row = model.peak_in_pool(batch, rules) ? fitting_in_a_row + 1 : 0;
    if (fitting_in_a_row > kStepsOfMarginAbove + kStepsOfMarginBelow) {
      return std::min(kLargestBatch, static_cast<int64_t>(batch * std::pow(kSearchStep, kStepsOfMarginBelow)));
    }
  }
  return 0;
}

}  // namespace mlog
