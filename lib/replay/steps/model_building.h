#pragma once

#include "model/names.h"
#include "model/run.h"
#include "model/steps.h"

namespace mlog {

// Building a model piles up memory layer by layer, often in a loop. If a run got no further, as when the model does not
// fit, this takes away its steps, so that the weights are not called a leak.
void drop_steps_of_model_building(Steps& steps, const AgentReport& agent, const Names& names);

}  // namespace mlog
