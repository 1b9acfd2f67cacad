#pragma once

#include <span>

#include "analyze/budget.h"
#include "write/output.h"

namespace mlog {

// A case for each rule and file: `failure` for a broken budget, `error` for a log that cannot be judged.
void write_junit(std::span<const RuleResult> results, Output& output);

}  // namespace mlog
