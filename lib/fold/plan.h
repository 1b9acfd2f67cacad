// The first pass of a folding, and what follows from it: which parts of a log keep every event.
#pragma once

#include <cstdint>
#include <vector>

#include "fold/items.h"
#include "session/session.h"

namespace mlog {

// Why a part is worth keeping, the best reason first.
enum class Worth : uint8_t {
  kAlways,  // The moment of a failure, and a run's last event.
  kPeak,
  kFailure,
  kLastStep,
  kFirstStep,
  kBesidePeak,  // Frees are matched with hindsight, so the peak's own events need those around them.
  kOtherPeak,   // Of a smaller allocator, of a phase, or after warm-up.
  kSetUp,
  kMoreSteps,
};

struct Wish {
  Worth worth;
  OffsetRange range;
};

// What the later passes need to know of a span.
struct SpanOutline {
  uint32_t series = 0;        // Not 0: it begins a step or an iteration. Those of one loop have the same number.
  uint32_t part = 0;          // Of the run. Totals are kept apart by it, so that --phase and the roles stay right.
  bool stands_alone = false;  // Some figure points at its very step, which is so not merged with others.
  bool is_step = false;
};

struct RunOutline {
  OffsetRange range;
  OffsetRanges folded;  // Already.
  std::vector<Wish> wishes;
  std::vector<SpanOutline> spans;
  SpanIndex first_step = 0;
  // About, and without its steps. The least is with its piles folded.
  Bytes size_of_a_fold = 0;
  Bytes least_size_of_a_fold = 0;
};

struct Outline {
  std::vector<std::vector<RunOutline>> processes;
  Bytes size = 0;  // Of the log, as a stream.
};

Outline outline_log(Log& log);

// What is to be folded, for each process.
struct FoldPlan {
  std::vector<OffsetRanges> processes;
  Bytes size_of_rest = 0;
};

// Grants wishes down to the `least`, the worthiest first, for as long as they fit into `room`.
FoldPlan plan_folds(const Outline& outline, Bytes room, Worth least);

}  // namespace mlog
