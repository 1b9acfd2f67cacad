// What would the peak be at another batch size? A line through two peaks misses that the peak moves within the step. So
// size_match.cpp pairs the buffers of two runs, measured_run.cpp sees that they are of one program, and
// batch_forecast.cpp scales each buffer and replays them by the allocator's rules. docs/fitting.md has the measured
// errors.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "attribution/roles.h"
#include "base/sizes.h"
#include "model/buffer.h"
#include "model/ids.h"
#include "model/steps.h"
#include "session/session.h"
#include "tf/bfc.h"

namespace mlog {

struct BatchPair {
  int64_t small = 0;
  int64_t large = 0;

  double ratio() const { return static_cast<double>(large) / static_cast<double>(small); }
};

enum class SizeRelation : uint8_t {
  kSame,
  kProportional,
  kSquare,   // Each example meets each other one, as in a contrastive loss.
  kBetween,  // Partly fixed; or the examples' lengths vary.
  kUnrelated,
};

// How far beyond "the same" and "proportional" two sizes may be, and still be taken for one buffer's: each run pads its
// batches to their own longest example.
constexpr double kSlackForLengths = 1.5;

SizeRelation relation_of(Bytes small, Bytes large, const BatchPair& batches);
constexpr bool is_exact(SizeRelation relation) {
  return relation == SizeRelation::kSame || relation == SizeRelation::kProportional ||
         relation == SizeRelation::kSquare;
}

struct Scaling {
  double fixed = 0;
  double per_example = 0;
  double per_pair = 0;

  Bytes at(double batch) const;
};

Scaling proportional_size(Bytes large, const BatchPair& batches);
// It gives `large` at the larger batch.
Scaling scaling_between(Bytes small, Bytes large, const BatchPair& batches);

// Finds, for each buffer of a run, the same buffer in a run at a smaller batch size.

// A buffer, or a part of XLA's block.
struct Sized {
  std::string_view kernel;  // Empty for all that have no name.
  size_t step = 0;          // 0 for the set-up.
  Bytes bytes = 0;
  ShapeId shape{};
};

struct SizeMatch {
  std::optional<size_t> partner{};  // In the smaller run.
  SizeRelation relation = SizeRelation::kUnrelated;
  Scaling scaling{};
};

// One for each of `large`. Both lists are in order of birth. Buffers are matched by kernel and order.
// One without a partner scales as others of its shape do, or else is taken to be proportional, which errs high.
std::vector<SizeMatch> match_sizes(std::span<const Sized> small, std::span<const Sized> large,
                                   const BatchPair& batches);

// Keeps each allocator's first buffers, each as it was in the end.
class AllocationLog final : public BufferObserver {
 public:
  // The set-up and some tens of steps of a large model, in about 50 MB.
  static constexpr size_t kMostBuffers = 500'000;

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& /*moment*/) override { update(buffer); }
  void on_amend(const Buffer& /*before*/, const Buffer& after, const Moment& /*moment*/) override { update(after); }
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override;
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) override;
  void on_folded_level(AllocatorId /*allocator*/, Bytes /*highest*/, const Moment& moment) override {
    first_fold_ = std::min(first_fold_, moment.time);
  }
  void on_next_run() override { *this = {}; }

  // In order of birth.
  std::vector<Buffer> buffers_on(AllocatorId allocator) const;
  // When the allocator's log filled up, or met the first folded step. kNever if it did neither.
  Time end_on(AllocatorId allocator) const;
  // Whether the allocator's log filled up before so many whole steps were in it.
  bool ends_within(size_t step_count, AllocatorId allocator, const Steps& steps) const;

 private:
  void update(const Buffer& buffer);

  std::vector<std::vector<Buffer>> by_allocator_;
  Time first_fold_ = kNever;
};

// One allocator's buffers in a run at a known batch size.
struct MeasuredRun {
  const Names& names;
  const Steps& steps;
  const AgentReport& agent;
  const RoleJudge& judge;
  std::vector<Buffer> buffers;  // In order of birth.
  int64_t batch = 0;

  // The same buffers, for matching.
  std::vector<Sized> sizes() const;
};

// Whether two runs differ in nothing but their batch size.

// Threads and short batches leave a few percent of the bytes unexplained. Another model leaves most.
constexpr double kMostUnexplainedShare = 0.25;
// What stays between steps is nearly all variables, which do not depend on the batch.
constexpr double kMostChangeBetweenSteps = 0.05;

namespace mismatch {

struct OtherVariables {
  Bytes small;
  Bytes large;
};
struct OtherKernels {
  double share;  // Of the bytes of the run that has them.
  std::string kernel;
  bool in_larger;
};
struct OtherSizes {
  double share;
  std::string kernel;
};
struct OtherKeptMemory {
  Bytes small;
  Bytes large;
};
struct NothingFollowsBatch {};
struct InputsOutgrowBatch {};

}  // namespace mismatch

using Mismatch = std::variant<mismatch::OtherVariables, mismatch::OtherKernels, mismatch::OtherSizes,
                              mismatch::OtherKeptMemory, mismatch::NothingFollowsBatch, mismatch::InputsOutgrowBatch>;

// `matches` are those of the larger run's buffers.
std::optional<Mismatch> find_mismatch(const MeasuredRun& small, const MeasuredRun& large,
                                      std::span<const SizeMatch> matches);

// A session must be opened with this to be measured: it then has an AllocationLog.
Question question_with_allocations();

// The start of a run as a series of requests and frees, whose sizes are known for any batch size.
class BatchModel {
 public:
  // The order is the larger run's. `matches` are those of its buffers.
  BatchModel(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches);

  Bytes requested_peak(double batch) const { return highest_point(batch).first; }
  // With the span of the larger run that it falls in.
  std::pair<Bytes, SpanIndex> highest_point(double batch) const;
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
  std::vector<SpanIndex> owners_;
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
