// The rules of `memlog check`, and what comes of each. None passes for lack of evidence.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "answer/doubt.h"
#include "base/pattern.h"
#include "base/sizes.h"
#include "io/input.h"
#include "io/output.h"
#include "leaks/host_growth.h"
#include "session/session.h"

namespace mlog {

// An allocator's peak, and each kernel's bytes in it.
struct PeakProfile {
  Bytes bytes = 0;
  std::map<std::string, Bytes> by_kernel{};
  std::optional<Bytes> reported{};    // The allocator's own figure.
  bool lacks_padding = false;         // It is the CPU's own allocator's, and is to be compared with a pool's.
  std::optional<Bytes> repeatable{};  // Of a recording: what it asked for, which two runs of one job agree on.
};

// What a later run is held to.
struct Baseline {
  std::map<std::string, PeakProfile> allocators;
  size_t warm_up = 0;  // The steps that were left out.

  // Keeps the higher peak of each allocator.
  void merge(const Baseline& other) {
    for (const auto& [name, peak] : other.allocators) {
      const auto [own, added] = allocators.try_emplace(name, peak);
      const std::optional<Bytes> reported = std::max(own->second.reported, peak.reported);
      const std::optional<Bytes> repeatable = std::max(own->second.repeatable, peak.repeatable);
      if (peak.bytes > own->second.bytes) own->second = peak;
      own->second.reported = reported;
      own->second.repeatable = repeatable;
    }
  }
};

// People commit the file, so every later version must read it.
void write_baseline(const Baseline& baseline, Output& output);

// Nothing if the source is not a baseline file, and so may be a log. Throws Error if it is a damaged one.
std::optional<Baseline> read_baseline(std::unique_ptr<ByteSource> source, const std::string& name);

bool begins_as_baseline(std::string_view head);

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
  std::vector<Pattern> ignored;          // By kernel, layer, line or holder.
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
  bool is_without_padding = false;
  bool is_computed = false;
  bool is_reported_peak = false;     // The figure is the allocator's own, as the records add up to less.
  bool is_of_other_process = false;  // The RSS is that of some process of the job that no agent saw go so high.
  Bytes leaked = 0;
  std::optional<Bytes> leaked_per_step{};  // Absent: nothing leaks, or the run was not judged by steps.
  std::vector<std::string> ignored{};
  std::optional<HostGrowth> host{};
  bool covers_host = false;      // Otherwise a rule on leaks only mentions it.
  std::optional<Cause> cause{};  // Of the tensors' growth.

  RuleStatus status() const;
};

RuleStatus worst_status(std::span<const RuleResult> results);

// The session must be opened with this, so that its peaks are sought after the budget's warm-up.
Question question_for(const Budget& budget);
// Every rule of a budget, on one run.
std::vector<RuleResult> judge_rules(const Session& session, const Budget& typed);
// Every rule, undecided because the log could not be read.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error);
// The run's warnings, and one more if its job did not end well. Only a gate minds that.
Warnings warnings_for_gate(const Run& run);
// Of anything that the rest of the log, or of the job, might have changed.
std::optional<Doubt> doubt_about_completeness(const Run& run);

// For these two, the budget must have the run's own names for its allocators.

// --max-peak and --baseline.
std::vector<RuleResult> judge_peak_rules(const Session& session, const Budget& budget);
// The peaks, for later runs to be held to; or why not, as a wrong baseline would misjudge them all.
std::variant<Baseline, Doubt> peaks_as_baseline(const Session& session, const Budget& budget);

}  // namespace mlog
