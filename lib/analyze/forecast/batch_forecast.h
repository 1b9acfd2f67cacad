// The peak at another batch size, and the largest batch that fits. docs/fitting.md has the measured errors.
#pragma once

#include <optional>

#include "analyze/forecast/batch_model.h"

namespace mlog {

// More examples than any batch has. Up to here a double holds every size exactly enough.
constexpr int64_t kLargestBatch = int64_t{1} << 30;

struct ForecastPool {
  bool pads = true;  // Otherwise it is malloc, or the like.
  bool grows = false;
  std::optional<Bytes> limit{};
};

// One that behaves as the allocator did. `limit` goes before its own.
ForecastPool pool_like(const Account& account, std::string_view allocator, std::optional<Bytes> limit);

struct PeakForecast {
  int64_t batch = 0;
  Bytes requested = 0;
  Bytes peak = 0;  // With padding.
  Bytes low = 0;
  Bytes high = 0;
  // The line that the requested peak follows near this batch size.
  Bytes fixed = 0;
  Bytes per_example = 0;
};

PeakForecast forecast_peak(const BatchModel& model, int64_t batch, const ForecastPool& pool);
// Whether XLA's block, if the runs do not show its inside, could add more than the range allows for.
bool may_err_low(const BatchModel& model, const PeakForecast& forecast);
// For a batch that fits: the pool holds no more than its limit.
PeakForecast within_limit(PeakForecast forecast, Bytes limit);
// It errs on the safe side. 0 if not even one example fits. The pool must have a limit.
int64_t largest_batch(const BatchModel& model, const ForecastPool& pool);

}  // namespace mlog
