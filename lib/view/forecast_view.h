#pragma once

#include <optional>
#include <span>

#include "analyze/forecast/allocation_log.h"
#include "view/answer.h"
#include "view/replayed_log.h"

namespace mlog {

struct ForecastQuestion {
  std::optional<Bytes> limit{};
  std::optional<int64_t> batch{};
  std::optional<std::string> allocator{};
};

struct RunAtBatch {
  ReplayedLog log;
  AllocationLog allocations;
  std::optional<int64_t> batch;  // As the user gave it.
};

// Both throw Error where the logs, or the question, allow no forecast.
Answer leak_forecast_answer(const ReplayedLog& log, const ForecastQuestion& question);
Answer batch_forecast_answer(std::span<const RunAtBatch> runs, const ForecastQuestion& question);

}  // namespace mlog
