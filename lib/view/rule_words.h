// The rules of `check` in words.
#pragma once

#include <string>

#include "analyze/budget.h"

namespace mlog {

// Its option, without the dashes.
std::string rule_name(Rule rule);
std::string rule_status_name(RuleStatus status);
// How it came out, and why.
std::string rule_message(const RuleResult& result);

}  // namespace mlog
