// The rules in words, and the answer of `memlog check`, also as JUnit XML.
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

FileCheck check_session(const Session& session, const Budget& budget);
// Each allocator's highest peak. Throws Error if the peaks cannot be trusted.
Baseline baseline_of(std::span<const SessionPtr> sessions, const Budget& budget);

// The worst file comes last on the page.
Answer check_answer(std::span<const FileCheck> files);

// A case for each rule and file: `failure` for a broken budget, `error` for a log that cannot be judged.
void write_junit(std::span<const FileCheck> files, Output& output);

}  // namespace mlog
