// Follows the loops that the agent reports, as the run goes on. phase_tree.h makes phases of them.
#pragma once

#include <map>
#include <optional>

#include "model/steps.h"
#include "tf/kernels.h"

namespace mlog {

struct Fold;

// How far a run has come.
struct Progress {
  Work work{};
  Time last_activity = 0;
};

// One is about to run its first op.
struct Iteration {
  LoopId loop = kNoLoop;
  bool fetched = false;  // Getting its item ran ops.
  bool is_first = false;
};

// What one of the agent's loops has done, the loops inside it included.
struct LoopRecord {
  Phase phase;  // Its kind, source, name, iterations and rounds. The rest follows from the whole tree.
  LoopId id = kNoLoop;
  LoopId parent = kNoLoop;
  bool in_generator = false;
  bool never_trains = false;
  std::vector<LoopId> children{};
  int64_t iterations_with_new_variables = 0;
  int64_t last_with_new_variables = 0;
  int64_t last_outer_iteration = 0;  // In which it ran.
  uint32_t thread = 0;
  bool fetches = false;
  bool has_training_inside = false;
  OpTraits traits{};
  OpTraits own_traits{};  // Without the loops inside it.
  Work work{};

  bool is_long() const { return phase.iterations >= static_cast<int64_t>(kStepsForVerdict); }
};

using LoopRecords = std::map<LoopId, LoopRecord>;

// Work belongs to the loop of the op that Python called last.
class LoopTracker {
 public:
  void define(LoopRecord loop);
  // `span` is the next one. Returns whether the iteration is to begin it, which one that is part of a step is not.
  bool begin_iteration(const Iteration& iteration, Time time, SpanIndex span, const Progress& now);
  void cancel_iteration(LoopId loop);
  // If the op shows that the latest span's loop was left, returns the one that goes on, or kNoLoop.
  std::optional<LoopId> on_op(LoopId loop, const OpTraits& traits, uint32_t thread, const Progress& now);
  // Brings the records up to date.
  void settle(const Progress& now);

  const LoopRecords& records() const { return loops_; }

  // After settle().
  void save(Fold& fold) const;
  void restore(const Fold& fold);

 private:
  // Both give null for a loop that is not defined.
  LoopRecord* find(LoopId loop);
  LoopRecord* go_on_in(LoopId loop, const Progress& now);
  void add_traits(LoopRecord& loop, const OpTraits& traits);
  std::optional<LoopId> leave_for(LoopRecord* loop, uint32_t thread);

  LoopRecords loops_;
  LoopId active_ = kNoLoop;
  LoopId in_span_ = kNoLoop;  // Of the latest span.
  uint32_t active_thread_ = 0;
  Work settled_;
};

}  // namespace mlog
