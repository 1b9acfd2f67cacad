#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyze/leak_sites.h"
#include "analyze/selection.h"

namespace mlog {

enum class CallRole : uint8_t {
  kStep,
  kInputPipeline,
  kEagerOps,
  kOtherCall,
  kSpecialId,  // No call at all, but what was allocated under one of the ids -1 to -6.
};

// A step, or a call, on one allocator. Levels are absent where the allocator has no ids.
struct StepRow {
  std::optional<int64_t> step{};
  std::optional<int64_t> step_id{};
  AllocatorId allocator{};
  CallRole role = CallRole::kStep;
  std::optional<Bytes> start{};
  std::optional<Bytes> peak{};
  Bytes allocated = 0;
  std::optional<Bytes> retained{};
  SpanIndex span = 0;
  KernelId known_by{};  // A kernel of the function that it ran.
};

// By step number, then allocator.
std::vector<StepRow> step_rows(const Steps& steps, const Accounts& accounts, std::span<const LeakSite> candidates,
                               const Selection& selection);
// Every call in order, then the special ids.
std::vector<StepRow> call_rows(const Steps& steps, const Accounts& accounts, std::span<const LeakSite> candidates,
                               const Selection& selection);

}  // namespace mlog
