#pragma once

#include "model/steps.h"
#include "model/warning.h"

namespace mlog {

// Warns of step markers that went missing, or that arrived late and together.
Warnings assess_markers(const Steps& steps);

}  // namespace mlog
