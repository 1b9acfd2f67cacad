// Makes the run's phases of the agent's loops, and says which of them give steps. docs/phases.md has the rules in
// words.
#pragma once

#include <deque>

#include "model/steps.h"
#include "replay/steps/loops.h"

namespace mlog {

struct PhaseTree {
  Phases phases;
  Work work_of_steps{};  // In the phases that give steps.
};

PhaseTree make_phase_tree(const LoopRecords& loops, const std::deque<Span>& spans);

}  // namespace mlog
