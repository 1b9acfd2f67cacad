#pragma once

#include <string>

#include "answer/doubt.h"

namespace mlog {

// A phrase: "the log shows no steps".
std::string describe_doubt(const Doubt& why);
// The next step, as a sentence. Empty if the phrase or its warning has it.
std::string_view remedy_for(const Doubt& why);
// For a gate: a whole sentence, with the warning's code or the next step.
std::string reason_to_decline(const Doubt& why);

}  // namespace mlog
