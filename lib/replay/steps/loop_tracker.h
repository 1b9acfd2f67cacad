#pragma once

#include <map>
#include <optional>
#include <vector>

#include "model/agent_fact.h"
#include "model/steps.h"
#include "tf/kernels.h"

namespace mlog {

// How far a run has come.
struct Progress {
  Work work{};
  Time last_activity = 0;
};

// What one of the agent's loops has done, the loops inside it included.
struct LoopRecord {
  struct Iteration {
    SpanIndex span;
    Time last;
  };

  fact::Loop loop;
  LoopRecord* parent = nullptr;
  std::vector<LoopRecord*> children{};
  int64_t iterations = 0;
  int64_t iterations_with_new_variables = 0;
  int64_t last_with_new_variables = 0;
  bool fetches = false;
  bool is_part_of_a_step = false;  // Its iterations are too small to be steps, and get no spans.
  OpTraits traits{};
  Work work{};
  std::vector<Iteration> spans{};
};

using LoopRecords = std::map<LoopId, LoopRecord>;

// Follows the loops that the agent reports. Work belongs to the loop of the op that Python called last.
class LoopTracker {
 public:
  void define(const fact::Loop& loop);
  // Returns the loop if the iteration could be a step, and else null.
  LoopRecord* begin_iteration(const fact::Iteration& iteration, const Progress& now);
  void cancel_iteration(LoopId loop);
  void on_op(LoopId loop, const OpTraits& traits, const Progress& now);
  // Brings the records up to date.
  void settle(const Progress& now);

  const LoopRecords& records() const { return loops_; }

 private:
  LoopRecord* find(LoopId loop);

  LoopRecords loops_;
  LoopRecord* active_ = nullptr;
  Work settled_;
};

}  // namespace mlog
