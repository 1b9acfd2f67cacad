// Whether two runs differ in nothing but their batch size.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>

#include "analyze/forecast/measured_run.h"

namespace mlog {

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
