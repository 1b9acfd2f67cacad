// The rules of `memlog check`. None passes for lack of evidence.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyze/baseline.h"
#include "analyze/leaks.h"

namespace mlog {

struct PeakLimit {
  std::optional<std::string> allocator;  // Absent: each.
  Bytes bytes;
};

// One of the two.
struct Allowance {
  std::optional<double> percent;
  Bytes bytes = 0;
};

struct Budget {
  std::vector<PeakLimit> max_peaks;
  bool no_leaks = false;
  std::optional<Bytes> max_leak_per_step;
  std::optional<Baseline> baseline;
  Allowance max_increase;
  std::vector<Pattern> ignored_kernels;
  std::optional<std::string> allocator;  // The rules that name none apply only to this.
  size_t warm_up = 0;
  bool allow_truncated = false;
};

enum class RuleStatus : uint8_t { kPassed, kUndecided, kFailed };

struct Culprit {
  std::string kernel;
  Bytes bytes;
};

struct RuleResult {
  std::string file;
  std::string rule;
  std::optional<std::string> allocator{};
  RuleStatus status = RuleStatus::kUndecided;
  std::optional<Bytes> limit{};
  std::optional<Bytes> actual{};
  std::optional<int64_t> step{};
  std::string message{};
  std::vector<Culprit> culprits{};
  std::vector<std::string> ignored{};
};

// The run's peaks must have been sought after the budget's warm-up.
std::vector<RuleResult> judge_run(const Run& run, const std::string& file, const Budget& budget);
// The run's own, and one more if the job did not end well.
Warnings warnings_for_check(const Run& run);
// Every rule, undecided for `reason`.
std::vector<RuleResult> decline_rules(const std::string& file, const Budget& budget, const std::string& reason);

// Throws Error if the run's peaks cannot be trusted: a wrong baseline would misjudge every later run.
Baseline baseline_of(const Run& run, const std::string& file, const Budget& budget);

}  // namespace mlog
