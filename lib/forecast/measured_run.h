#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "attribution/roles.h"
#include "forecast/size_match.h"
#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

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
  void on_next_run() override { by_allocator_.clear(); }

  // In order of birth.
  std::vector<Buffer> buffers_on(AllocatorId allocator) const;
  // Whether the allocator's log filled up before so many whole steps were in it.
  bool ends_within(size_t step_count, AllocatorId allocator, const Steps& steps) const;

 private:
  void update(const Buffer& buffer);

  std::vector<std::vector<Buffer>> by_allocator_;
};

// One allocator's buffers in a run at a known batch size.
struct MeasuredRun {
  const Names& names;
  const Steps& steps;
  const AgentReport& agent;
  RoleJudge judge;
  std::vector<Buffer> buffers;  // In order of birth.
  int64_t batch = 0;

  // The same buffers, for matching.
  std::vector<Sized> sizes() const;
};

// What the agent saw in the first step, or soon after.
std::optional<int64_t> batch_size_of(const AgentReport& agent, const Steps& steps);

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

}  // namespace mlog
