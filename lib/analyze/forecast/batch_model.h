#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyze/forecast/measured_run.h"
#include "tf/bfc_pool.h"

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

}  // namespace mlog
