// Sees whether some runs can give a forecast by batch size, and makes the model of them.
#pragma once

#include <span>

#include "analyze/forecast/batch_forecast.h"
#include "view/forecast_view.h"

namespace mlog {

struct ModelledRuns {
  BatchModel model;
  std::vector<int64_t> batches;  // Of all the runs, in their order.
  BatchPair used;
  const ReplayedLog* largest;
  AllocatorId allocator;  // The largest run's.
};

// The model is of the two largest batch sizes. Throws Error, with the reason, if there can be none.
ModelledRuns model_runs(std::span<const RunAtBatch> runs, const std::optional<std::string>& allocator);

}  // namespace mlog
