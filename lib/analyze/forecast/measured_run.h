#pragma once

#include <optional>
#include <vector>

#include "analyze/forecast/size_match.h"
#include "analyze/roles/role_judge.h"

namespace mlog {

// One allocator's buffers in a run at a known batch size.
struct MeasuredRun {
  const Names& names;
  const Steps& steps;
  const InsideView& inside;
  RoleJudge judge;
  std::vector<Buffer> buffers;  // In order of birth.
  int64_t batch = 0;

  // The same buffers, for matching.
  std::vector<Sized> sizes() const;
};

// What the agent saw in the first step, or soon after.
std::optional<int64_t> batch_size_of(const InsideView& inside, const Steps& steps);

}  // namespace mlog
