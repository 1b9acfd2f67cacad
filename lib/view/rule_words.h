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
// A rule on tensors passes whatever the process's other memory does, but says so if that grows.
bool mentions_host_growth(const RuleResult& result);

}  // namespace mlog
