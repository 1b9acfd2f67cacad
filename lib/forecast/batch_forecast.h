#pragma once

#include <optional>
#include <span>
#include <vector>

#include "forecast/measured_run.h"
#include "tf/bfc.h"

namespace mlog {

// The start of a run as a series of requests and frees, whose sizes are known for any batch size.
class BatchModel {
 public:
  // The order is the larger run's. `matches` are those of its buffers.
  BatchModel(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches);

  Bytes requested_peak(double batch) const;
  // With the allocator's padding. Nothing if it runs out of memory.
  std::optional<Bytes> peak_in_pool(double batch, const PoolRules& rules) const;
  // The most by which a block that is not broken down may outgrow the line through its two sizes.
  double unseen_growth(double batch) const;

 private:
  struct Change {
    uint32_t buffer;
    bool is_free;
  };
  // The peak inside a block moves with the batch size, as that of a step does.
  struct ScaledBlock {
    const XlaBlock* block;
    std::vector<SizeMatch> parts;
    std::vector<uint32_t> buffers{};

    Bytes at(double batch) const;
  };

  void order_changes(const MeasuredRun& run);
  void scale_blocks(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches);
  std::vector<Bytes> sizes_at(double batch) const;

  std::vector<Change> changes_;
  std::vector<Scaling> scalings_;  // By buffer.
  // By buffer: its step, if it is made in a graph whose kernels run side by side. The first step is like no other.
  std::vector<std::optional<StepIndex>> racing_in_;
  size_t step_count_ = 0;
  std::vector<ScaledBlock> blocks_;
  int64_t recorded_batch_ = 0;
  double fixed_in_opaque_block_ = 0;
};

// The peak at another batch size, and the largest batch that fits. docs/fitting.md has the measured errors.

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
