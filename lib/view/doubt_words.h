#pragma once

#include <string>

#include "analyze/doubt.h"

namespace mlog {

// A phrase: "the log shows no steps".
std::string describe_doubt(const Doubt& why);
// For a gate: a whole sentence, with the warning's code or the next step.
std::string reason_to_decline(const Doubt& why);

}  // namespace mlog
