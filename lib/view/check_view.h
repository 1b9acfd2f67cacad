#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/budget.h"
#include "view/answer.h"
#include "view/replayed_log.h"

namespace mlog {

struct FileCheck {
  std::string name;
  std::string title = name;  // With its process, if the recording has several.
  std::optional<int64_t> process{};
  std::vector<RuleResult> rules{};
  Warnings warnings{};

  RuleStatus status() const { return worst_status(rules); }
};

// For both, the log's peaks must have been sought after the budget's warm-up.
FileCheck check_log(const ReplayedLog& log, const Budget& budget);
// Throws Error if the peaks cannot be trusted. `name` is what that calls the log.
Baseline baseline_of(const Run& run, const std::string& name, const Budget& budget);

// The worst file comes last on the page.
Answer check_answer(std::span<const FileCheck> files);

}  // namespace mlog
