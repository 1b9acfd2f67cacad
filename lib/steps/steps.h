// What did each step begin with, reach and allocate? The replay keeps those figures by span, and they are summed here.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "answer/answer.h"
#include "model/steps.h"
#include "session/session.h"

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
  std::optional<Bytes> allocated{};
  std::optional<Bytes> retained{};
  SpanIndex span = 0;
  KernelId known_by{};  // A kernel of the function that it ran.
  int64_t count = 1;    // Of the steps or calls that it stands for.
  bool is_folded = false;
};

// By step number, then allocator.
std::vector<StepRow> step_rows(const Session& session);
// Every call in order, then the special ids.
std::vector<StepRow> call_rows(const Session& session);

// `calls`: a row for every call, and not only for the steps.
Answer steps_answer(const Session& session, const RowOptions& rows, bool calls);

// The batch size that the agent saw in the first step, or soon after.
std::optional<int64_t> batch_size_of(const Run& run);

}  // namespace mlog
