#pragma once

#include <string>
#include <vector>

#include "analyze/budget.h"
#include "model/buffer.h"
#include "model/capture.h"
#include "model/logged_failure.h"

namespace mlog {

// Every rule of a budget, on one run. Its peaks must have been sought after the budget's warm-up.
std::vector<RuleResult> judge_rules(const Budget& budget, const Names& names, const Steps& steps,
                                    const Accounts& accounts, const Lifetimes& lifetimes, const InsideView& inside,
                                    const DoubtFinder& doubts);

// A warning if the job of this run did not end well, so that the rules see only a part of it.
std::optional<Warning> job_failure(std::span<const LoggedFailure> failures, int64_t run,
                                   const std::optional<Capture>& capture);

// Every rule, undecided because the log could not be read.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error);

}  // namespace mlog
