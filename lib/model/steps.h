// A run's time: its events, the spans that they fall in, and which spans are steps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/sizes.h"
#include "base/text.h"
#include "model/ids.h"
#include "model/phase.h"

namespace mlog {

using FunctionIndex = uint32_t;
constexpr FunctionIndex kNoFunction = UINT32_MAX;

enum class SpanKind : uint8_t { kSetUp, kMarker, kSession, kCall, kDatasetCall, kIteration, kAfterLoop };

// Which calls are steps is known only at the end of the log. Until then, time is cut into spans: one begins
// at each marker, at each iteration that the agent reports, where a loop is left, and at the first record of each step
// id. Figures are kept by span and summed into steps later.
struct Span {
  int64_t step_id = 0;  // For a marker, its number; for the agent's kinds, the loop that goes on.
  Time first = 0;
  Time last = 0;            // Of its own records, which may fall in later spans.
  SpanIndex last_span = 0;  // The span that holds `last`.
  FunctionIndex function = kNoFunction;
  uint32_t kernel_runs = 0;
  uint32_t distinct_kernels = 0;
  KernelId first_kernel{};  // Of a call.
  uint32_t count = 1;       // Of the like spans that it stands for, in a folded recording.
  SpanKind kind = SpanKind::kSetUp;
  bool announced = false;  // By a step record; for a marker, it has a number.
  bool runs_step_kernel = false;

  bool is_from_agent() const { return kind == SpanKind::kIteration || kind == SpanKind::kAfterLoop; }
};

// A folded recording may have one span for all the like ones in a run of steps. This gives each the number that it
// would have in the full recording, which is what the ages of buffers and the places in a History are in.
class SpanNumbers {
 public:
  // The spans of one run of steps.
  struct Merged {
    SpanIndex first = 0;
    SpanIndex end = 0;
    uint32_t count = 0;  // That they stand for.
    SpanIndex unmerged_first = 0;
  };

  // For a fold's runs, which need only their first and end. Its `spans` follow the span `before`.
  void add_those_of(std::span<const Merged> runs, SpanIndex before, std::span<const Span> spans);
  SpanIndex unmerged(SpanIndex span) const { return merged_.empty() ? span : look_up(span); }
  // Of the run of steps that it is in, or else of itself.
  SpanIndex unmerged_end(SpanIndex span) const;

  const std::vector<Merged>& merged() const { return merged_; }

 private:
  const Merged* last_from(SpanIndex span) const;
  SpanIndex look_up(SpanIndex span) const;

  std::vector<Merged> merged_;
};

// What kernels, eager ops and XLA have allocated. Constants and feeds are no part of it.
struct Work {
  int64_t allocations = 0;
  Bytes bytes = 0;

  Work operator+(const Work& more) const { return {allocations + more.allocations, bytes + more.bytes}; }
  Work operator-(const Work& less) const { return {allocations - less.allocations, bytes - less.bytes}; }
};

// What some calls have in common.
struct Function {
  KernelId sample;  // A kernel that the user may know it by.
  uint32_t kernels = 0;
  bool trains = false;
  bool only_prepares = false;  // It initialises variables, or carries input between devices.
  SpanIndex first_call = 0;
  SpanIndex last_call = 0;
  // The latest function before it whose kernels are mostly the same but for their numbering.
  FunctionIndex renumbers = kNoFunction;
  // The run's work up to its first call, up to the end of its last, and during its calls.
  Work work_before{};
  Work work_by_end{};
  Work work_inside{};
};

enum class StepSource : uint8_t { kNone, kMarkers, kSessionIds, kMainLoop, kStepKernel, kEachCall, kAgentLoop };

// The agent numbers the loops that it finds.
using LoopId = uint32_t;
constexpr LoopId kNoLoop = 0;

struct Step {
  int64_t number = 0;  // What a person types.
  std::optional<int64_t> id;
  SpanIndex span = 0;
  uint32_t count = 1;   // In a folded recording, it may stand for a run of steps. Its number is then the first one's.
  int64_t ordinal = 0;  // How many came before it.

  int64_t number_of_part(int64_t part) const {
    return number + std::min(part, INT64_MAX - std::max<int64_t>(number, 0));
  }
  int64_t last_number() const { return number_of_part(count - 1); }
};

// A position in the list of steps.
using StepIndex = size_t;

// With fewer steps, growth cannot be told from warm-up.
constexpr size_t kStepsForVerdict = 8;
// A run is also cut into stretches of equally many allocations: at least this many, if it is long enough, and under
// twice as many. A loop that takes only the last quarter of the run then still has as many as it would need steps.
constexpr size_t kStretchesForVerdict = 4 * kStepsForVerdict;

// What a run's growth is measured against.
enum class Basis : uint8_t { kNone, kSteps, kAllocations };

// How likely it is that a longer run would have the same steps.
enum class Certainty : uint8_t {
  kSure,
  kProvisional,  // They run a model without training it, and the job may train later.
  kMayPrepare,   // The same without a model, as a loop that prepares data is.
  kMayBeInput,   // They are calls without gradients. tf.data makes any number of those before the first real step.
};

// A run's time: its spans, and which of them are steps.
struct Steps {
  StepSource source = StepSource::kNone;
  Certainty certainty = Certainty::kSure;
  std::vector<Step> list;        // In the order in which they began.
  std::optional<Function> loop;  // For kMainLoop; for kAgentLoop, if a function recurs.
  Phases phases;
  std::deque<Span> spans;
  std::vector<Function> functions;
  std::vector<Time> stretch_starts;  // The last is that of the stretch which the run ends in, and does not count.
  bool cover_little = false;         // Most of the run's work is outside the steps.
  bool only_builds_model = false;    // The run got no further, and so has no steps.
  Time end_time = 0;
  TimeWindows folded;  // The times of which a folded recording has only the totals.
  SpanNumbers span_numbers;
  bool has_folded_piles = false;  // Some of a leak's buffers have lost their ids and addresses.

  int64_t count() const { return list.empty() ? 0 : list.back().ordinal + list.back().count; }
  // How many steps came before the one that a span runs in or after.
  int64_t count_before(SpanIndex span) const;
  // Of the step that has so many before it.
  StepIndex index_of(int64_t ordinal) const;
  Time start_of(int64_t ordinal) const;
  int64_t number_by_ordinal(int64_t ordinal) const;
  bool has_every_event(TimeWindow window) const;
  bool has_every_event(StepIndex step) const;

  // The step that a span is, or runs in or after. Nothing before the first step.
  std::optional<StepIndex> index_at(SpanIndex span) const;
  std::optional<int64_t> number_at(SpanIndex span) const { return number_of(index_at(span)); }
  // For what a span made at this time, which tells the very step in a run of them.
  std::optional<int64_t> number_at(SpanIndex span, Time time) const;
  std::optional<int64_t> number_of(std::optional<StepIndex> step) const;
  bool is_step(SpanIndex span) const;
  // From its first record until the next step has begun and its own last record has passed.
  TimeWindow window_of(StepIndex step) const;
  // Whether there are steps, and they are not just a sideline.
  bool cover_run() const { return !list.empty() && !cover_little; }
  Basis basis() const;
};

}  // namespace mlog
