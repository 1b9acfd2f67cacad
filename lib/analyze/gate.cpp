#include "analyze/gate.h"

#include <algorithm>

#include "analyze/leak_rules.h"
#include "analyze/peak_rules.h"

namespace mlog {
namespace {

std::vector<RuleResult> judge_growth(const Budget& budget, const Names& names, const Steps& steps,
                                     const Accounts& accounts, const Lifetimes& lifetimes, const DoubtFinder& doubts) {
  if (!budget.has_leak_rule()) return {};
  if (const std::optional<Doubt> why = doubts.about_growth(budget.allocator)) return decline_leak_rules(budget, *why);
  Selection::Limits limits;
  if (budget.allocator) limits.allocator = accounts.find(*budget.allocator, names);
  const Selection selection(names, steps, accounts, limits);
  const Leaks leaks = select_leaks(find_leak_sites(names, steps, lifetimes), names, accounts, selection, std::nullopt);
  return judge_leak_rules(budget, leaks, names, steps);
}

}  // namespace

std::vector<RuleResult> judge_rules(const Budget& budget, const Names& names, const Steps& steps,
                                    const Accounts& accounts, const Lifetimes& lifetimes, const DoubtFinder& doubts) {
  std::vector<RuleResult> results = PeakRules(budget, names, steps, accounts, lifetimes.buffers, doubts).judge();
  std::ranges::move(judge_growth(budget, names, steps, accounts, lifetimes, doubts), std::back_inserter(results));
  if (budget.allow_truncated) return results;
  // A part of a log can break a rule, but cannot show that it holds.
  for (RuleResult& result : results) {
    if (result.status() == RuleStatus::kPassed) result.doubt = doubts.about_completeness();
  }
  return results;
}

// Which rules there are depends on the allocators, so they are those of a run with none.
std::vector<RuleResult> decline_rules(const Budget& budget, const std::string& error) {
  const Names names;
  const Steps steps;
  const Accounts accounts;
  const Warnings warnings;
  std::vector<RuleResult> results =
      judge_rules(budget, names, steps, accounts, {}, DoubtFinder(names, steps, accounts, warnings));
  for (RuleResult& result : results) result.doubt = doubt::UnusableLog{error};
  return results;
}

}  // namespace mlog
