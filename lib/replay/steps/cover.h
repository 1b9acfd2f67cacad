#pragma once

#include "model/steps.h"
#include "replay/steps/loop_choice.h"

namespace mlog {

// Whether the calls that were taken for steps are only a sideline, as an evaluation is beside an eager loop.
bool calls_cover_little(const Steps& steps, const Work& whole);
// The same for a loop of the user's, beside one that a library drives.
bool loop_covers_little(const ChosenLoop& chosen, const Work& whole);

}  // namespace mlog
