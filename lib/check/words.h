// The rules of `check` in words.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "check/rules.h"
#include "io/output.h"
#include "session/session.h"

namespace mlog {

// Its option, without the dashes.
std::string rule_name(Rule rule);
std::string rule_status_name(RuleStatus status);
// How it came out, and why.
std::string rule_message(const RuleResult& result);
// A rule on tensors passes whatever the process's other memory does, but says so if that grows.
bool mentions_host_growth(const RuleResult& result);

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

// A case for each rule and file: `failure` for a broken budget, `error` for a log that cannot be judged.
void write_junit(std::span<const FileCheck> files, Output& output);

}  // namespace mlog
