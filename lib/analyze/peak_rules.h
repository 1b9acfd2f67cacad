#pragma once

#include <span>
#include <variant>
#include <vector>

#include "analyze/budget.h"
#include "model/buffer.h"

namespace mlog {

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
