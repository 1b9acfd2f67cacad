#pragma once

#include "model/steps.h"
#include "replay/steps/loop_tracker.h"

namespace mlog {

// Decides which spans are the steps, by the rules in docs/figures.md.
Steps choose_steps(std::deque<Span> spans, std::vector<Function> functions, const LoopRecords& loops, const Work& whole,
                   bool by_step_kernel);

}  // namespace mlog
