// Decides which spans are the steps, by the rules in docs/figures.md.
#pragma once

#include "model/names.h"
#include "model/run.h"
#include "model/steps.h"
#include "replay/steps/loops.h"

namespace mlog {

// What the step detector has seen of a run, beside its spans and functions.
struct StepEvidence {
  const LoopRecords& loops;
  Work whole;
  bool by_step_kernel;
};

// `steps` has its spans and its functions.
void choose_steps(Steps& steps, const StepEvidence& evidence);

// Building a model piles up memory layer by layer, often in a loop. If a run got no further, as when the model does not
// fit, this takes away its steps, so that the weights are not called a leak.
void drop_steps_of_model_building(Steps& steps, const AgentReport& agent, const Names& names);

}  // namespace mlog
