#pragma once

#include <vector>

#include "analyze/budget.h"

namespace mlog {

// --max-rss and --max-rss-growth.
std::vector<RuleResult> judge_host_rules(const Budget& budget, const InsideView& inside, const Steps& steps);

}  // namespace mlog
