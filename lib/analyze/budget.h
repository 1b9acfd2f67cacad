// The rules of `memlog check`, and what comes of each. None passes for lack of evidence.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analyze/causes.h"
#include "analyze/doubt.h"
#include "analyze/host_growth.h"
#include "base/pattern.h"
#include "model/baseline.h"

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
  std::optional<Bytes> max_rss;
  std::optional<Bytes> max_rss_growth;
  std::optional<Baseline> baseline;
  Allowance max_increase;
  std::vector<Pattern> ignored_kernels;
  std::optional<std::string> allocator;  // The rules that name none apply only to this.
  size_t warm_up = 0;
  bool allow_truncated = false;

  bool has_leak_rule() const { return no_leaks || max_leak_per_step; }
  // With each allocator under the name that it has in a log with these.
  Budget for_allocators(std::span<const std::string> present) const;
};

enum class Rule : uint8_t { kMaxPeak, kMaxIncrease, kNoLeaks, kMaxLeakPerStep, kMaxRss, kMaxRssGrowth };

// Best first.
enum class RuleStatus : uint8_t { kPassed, kUndecided, kFailed };

// A kernel behind a broken rule: its bytes at the peak, their increase, or its leak (in each step, if it has steps).
struct Culprit {
  std::string kernel;
  Bytes bytes;
  Place place{};
  std::optional<std::string> held_by{};
};
// More would not be read in a CI log.
constexpr size_t kMostCulprits = 5;

struct RuleResult {
  Rule rule;
  std::optional<std::string> allocator{};
  std::optional<Bytes> limit{};
  std::optional<Bytes> actual{};
  std::optional<Doubt> doubt{};  // Why it cannot be judged.
  std::optional<int64_t> step{};
  std::vector<Culprit> culprits{};
  std::optional<Bytes> baseline_peak{};
  bool is_reported_peak = false;  // The figure is the allocator's own, as the records add up to less.
  Bytes leaked = 0;
  std::optional<Bytes> leaked_per_step{};  // Absent: nothing leaks, or the run was not judged by steps.
  std::vector<std::string> ignored{};
  std::optional<HostGrowth> host{};  // The rules on tensors only mention it.
  std::optional<Cause> cause{};

  RuleStatus status() const;
};

RuleStatus worst_status(std::span<const RuleResult> results);

}  // namespace mlog
