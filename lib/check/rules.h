// The rules of `memlog check`, and what comes of each. None passes for lack of evidence.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "answer/doubt.h"
#include "base/pattern.h"
#include "check/baseline.h"
#include "leaks/host_growth.h"
#include "leaks/leaks.h"
#include "model/buffer.h"
#include "model/failure.h"
#include "model/notice.h"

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

// Every rule of a budget, on one run. Its peaks must have been sought after the budget's warm-up.
std::vector<RuleResult> judge_rules(const Budget& budget, const Names& names, const Steps& steps,
                                    const Accounts& accounts, const Lifetimes& lifetimes, const AgentReport& agent,
                                    const DoubtFinder& doubts);

// A warning if the job of this run did not end well, so that the rules see only a part of it.
std::optional<Warning> job_failure(std::span<const LoggedFailure> failures, int64_t run,
                                   const std::optional<Capture>& capture);

// Every rule, undecided because the log could not be read.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error);

// --max-rss and --max-rss-growth.
std::vector<RuleResult> judge_host_rules(const Budget& budget, const AgentReport& agent, const Steps& steps);

// Holds the leaks on the budget's allocators to its leak rules.
std::vector<RuleResult> judge_leak_rules(const Budget& budget, const Leaks& leaks, const Names& names);
// The same rules, where the log cannot show whether anything grows.
std::vector<RuleResult> decline_leak_rules(const Budget& budget, const Doubt& why);

// Holds a run's peaks to a budget's limits and baseline. They must have been sought after the budget's warm-up.
class PeakRules {
 public:
  PeakRules(const Budget& budget, const Names& names, const Steps& steps, const Accounts& accounts,
            std::span<const Buffer> buffers, const DoubtFinder& doubts)
      : budget_(budget), names_(names), steps_(steps), accounts_(accounts), buffers_(buffers), doubts_(doubts) {}

  std::vector<RuleResult> judge() const;
  // The peaks, for later runs to be held to; or why not, as a wrong baseline would misjudge them all.
  std::variant<Baseline, Doubt> as_baseline() const;

 private:
  using AllocatorNames = std::vector<std::optional<std::string>>;

  AllocatorNames each_allocator() const;
  void judge_increases(const Baseline& baseline, std::vector<RuleResult>& results) const;
  RuleResult judge_peak(Rule rule, const std::optional<std::string>& name, Bytes limit,
                        const PeakProfile& before) const;
  void hold_own_figure_to(Bytes limit, RuleResult& result) const;
  void hold_own_figure_to_baseline(const PeakProfile& before, RuleResult& result) const;
  bool counts_after_warm_up(const ReportedPeak& reported) const;
  std::optional<AllocatorId> with_own_figure(const std::optional<std::string>& name) const;
  std::optional<Doubt> doubt_about_unseen_memory(AllocatorId allocator) const;
  AllocatorId known_allocator(const std::optional<std::string>& name) const;
  std::vector<Culprit> culprits_on(AllocatorId allocator, const PeakProfile& before) const;
  PeakProfile profile_of(AllocatorId allocator) const;

  const Budget& budget_;
  const Names& names_;
  const Steps& steps_;
  const Accounts& accounts_;
  std::span<const Buffer> buffers_;
  const DoubtFinder& doubts_;
};

}  // namespace mlog
