// The loops that the agent reports, and which of them is the one whose iterations a user calls steps. docs/agent.md has
// the rules in words.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/steps.h"
#include "tf/kernels.h"

namespace mlog {

// How far a run has come.
struct Progress {
  Work work{};
  Time last_activity = 0;
};

// One is about to run its first op.
struct Iteration {
  LoopId loop = kNoLoop;
  bool fetched = false;  // Getting its item ran ops.
};

// What one of the agent's loops has done, the loops inside it included.
struct LoopRecord {
  struct IterationSpan {
    SpanIndex span;
    Time last;
  };

  LoopId id = kNoLoop;
  LoopId parent = kNoLoop;
  LoopId same_as = kNoLoop;  // Its first id, through whichever chain of outer loops.
  LoopKind kind = LoopKind::kUser;
  std::string source{};
  bool in_generator = false;
  std::vector<LoopId> children{};
  int64_t iterations = 0;
  int64_t iterations_with_new_variables = 0;
  int64_t last_with_new_variables = 0;
  bool fetches = false;
  bool is_part_of_a_step = false;  // Its iterations are too small to be steps, and get no spans.
  OpTraits traits{};
  Work work{};
  std::vector<IterationSpan> spans{};
};

using LoopRecords = std::map<LoopId, LoopRecord>;

// Follows the loops that the agent reports. Work belongs to the loop of the op that Python called last.
class LoopTracker {
 public:
  void define(LoopRecord loop);
  // Returns the loop if the iteration could be a step, and else null.
  LoopRecord* begin_iteration(const Iteration& iteration, const Progress& now);
  void cancel_iteration(LoopId loop);
  void on_op(LoopId loop, const OpTraits& traits, const Progress& now);
  // Brings the records up to date.
  void settle(const Progress& now);

  const LoopRecords& records() const { return loops_; }

 private:
  // Both give null for a loop that is not defined.
  LoopRecord* find(LoopId loop);
  LoopRecord* go_on_in(LoopId loop, const Progress& now);

  LoopRecords loops_;
  LoopId active_ = kNoLoop;
  Work settled_;
};

struct ChosenLoop {
  std::vector<const LoopRecord*> parts;  // The same loop, as reached from each of its callers.
  bool is_clear = true;                  // Otherwise a longer run may well show it to be set-up, or part of a step.

  const LoopRecord& loop() const { return *parts.front(); }
  bool is_set_up() const;
  int64_t iterations() const;
  Work work() const;
};

std::optional<ChosenLoop> choose_loop(const LoopRecords& loops);

// Of the user's long loops that begin after this span, the one that allocates the most. Null if there is none.
const LoopRecord* busiest_loop_after(const LoopRecords& loops, SpanIndex span);

}  // namespace mlog
