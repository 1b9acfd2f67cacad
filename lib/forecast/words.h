// The answers of `memlog forecast`: when a leak ends the job, and what batch size fits.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "answer/answer.h"
#include "forecast/forecast.h"
#include "leaks/leak_forecast.h"
#include "session/session.h"

namespace mlog {

// "At this rate it fails at about step 4,100, in another 4,070 steps: ...". It must have a limit.
std::string describe_leak_forecast(const LeakForecast& forecast, const Names& names);
// "This is a forecast from 30 steps, not a measurement."
std::string describe_forecast_basis(const Steps& steps);

struct ForecastOptions {
  std::optional<Bytes> limit{};
  std::optional<int64_t> batch{};
  std::optional<std::string> allocator{};
};

struct RunAtBatch {
  SessionPtr session;            // It has an AllocationLog.
  std::optional<int64_t> batch;  // As the user gave it.
};

// Both throw Error where the logs, or the question, allow no forecast.
Answer leak_forecast_answer(const Session& session, const ForecastOptions& question);
Answer batch_forecast_answer(std::span<const RunAtBatch> runs, const ForecastOptions& question);

struct ModelledRuns {
  BatchModel model;
  std::vector<int64_t> batches;  // Of all the runs, in their order.
  BatchPair used;
  const Session* largest;
  AllocatorId allocator;  // The largest run's.
};

// The model is of the two largest batch sizes. Throws Error, with the reason, if there can be none.
ModelledRuns model_runs(std::span<const RunAtBatch> runs, const std::optional<std::string>& allocator);

}  // namespace mlog
