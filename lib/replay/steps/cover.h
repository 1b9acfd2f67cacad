#pragma once

#include "model/steps.h"

namespace mlog {

// Whether the calls that were taken for steps are only a sideline, as an evaluation is beside an eager loop.
bool steps_cover_little(const Steps& steps, const Work& whole);

}  // namespace mlog
