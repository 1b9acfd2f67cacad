#pragma once

#include <optional>
#include <span>
#include <vector>

#include "leaks/verdicts.h"
#include "model/account.h"
#include "model/steps.h"
#include "session/selection.h"

namespace mlog {

struct SpanFigures {
  Bytes start = 0;
  Bytes peak = 0;
  Bytes allocated = 0;
};

// One allocator's figures for each step, in their order.
std::vector<SpanFigures> figures_by_step(const Steps& steps, const Account& account);
// The same for each span. A call is given the time until the next has begun and its own last record has passed.
std::vector<SpanFigures> figures_by_span(const Steps& steps, const Account& account);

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
