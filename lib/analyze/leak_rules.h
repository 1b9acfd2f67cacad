#pragma once

#include <vector>

#include "analyze/budget.h"
#include "analyze/leaks.h"

namespace mlog {

// Holds the leaks on the budget's allocators to its leak rules.
std::vector<RuleResult> judge_leak_rules(const Budget& budget, const Leaks& leaks, const Names& names);
// The same rules, where the log cannot show whether anything grows.
std::vector<RuleResult> decline_leak_rules(const Budget& budget, const Doubt& why);

}  // namespace mlog
