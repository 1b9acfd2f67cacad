#include <algorithm>
#include <set>

#include "base/text.h"
#include "check/rules.h"
#include "peak/peak.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// The kernels that hold the most more than before.
std::vector<Culprit> culprits_of(const PeakProfile& now, const PeakProfile& before) {
  std::vector<Culprit> culprits;
  for (const auto& [kernel, bytes] : now.by_kernel) {
    Bytes increase = bytes;
    if (const auto earlier = before.by_kernel.find(kernel); earlier != before.by_kernel.end()) {
      increase -= earlier->second;
    }
    if (increase > 0) culprits.push_back({kernel, increase});
  }
  std::ranges::stable_sort(culprits, std::greater(), &Culprit::bytes);
  if (culprits.size() > kMostCulprits) culprits.resize(kMostCulprits);
  return culprits;
}

Bytes raised_limit(Bytes baseline, const Allowance& allowance) {
  // Keeps 5% of a round number from falling a byte short.
  constexpr long double kNudge = 1e-4L;
  if (!allowance.percent) return baseline + allowance.bytes;
  const long double increase = static_cast<long double>(baseline) * *allowance.percent / 100 + kNudge;
  return baseline + static_cast<Bytes>(std::min<long double>(increase, kMaxBytes));
}

class PeakRules {
 public:
  PeakRules(const Session& session, const Budget& budget) : session_(session), budget_(budget) {}

  std::vector<RuleResult> judge() const;
  std::variant<Baseline, Doubt> as_baseline() const;

 private:
  using AllocatorNames = std::vector<std::optional<std::string>>;

  AllocatorNames each_allocator() const;
  void judge_increases(const Baseline& baseline, std::vector<RuleResult>& results) const;
  RuleResult judge_peak(Rule rule, const std::optional<std::string>& name, Bytes limit,
                        const PeakProfile& before) const;
  std::optional<Bytes> repeatable_peak(const std::optional<std::string>& name) const;
  void hold_own_figure_to(Bytes limit, RuleResult& result) const;
  void hold_own_figure_to_baseline(const PeakProfile& before, RuleResult& result) const;
  bool counts_after_warm_up(const ReportedPeak& reported) const;
  std::optional<AllocatorId> with_own_figure(const std::optional<std::string>& name) const;
  std::optional<Doubt> doubt_about_unseen_memory(AllocatorId allocator) const;
  AllocatorId known_allocator(const std::optional<std::string>& name) const;
  std::vector<Culprit> culprits_on(AllocatorId allocator, const PeakProfile& before) const;
  PeakProfile profile_of(AllocatorId allocator) const;

  const Session& session_;
  const Budget& budget_;
  const Names& names_ = session_.names();
  const Steps& steps_ = session_.run().steps;
  const Accounts& accounts_ = session_.run().accounts;
};

std::vector<RuleResult> PeakRules::judge() const {
  std::vector<RuleResult> results;
  for (const PeakLimit& limit : budget_.max_peaks) {
    AllocatorNames allocators{limit.allocator};
    if (!limit.allocator) allocators = each_allocator();
    for (const auto& name : allocators) {
      results.push_back(judge_peak(Rule::kMaxPeak, name, limit.bytes, {}));
      hold_own_figure_to(limit.bytes, results.back());
    }
  }
  if (budget_.baseline) judge_increases(*budget_.baseline, results);
  return results;
}

std::variant<Baseline, Doubt> PeakRules::as_baseline() const {
  if (const auto loss = doubt_about_completeness(session_.run()); loss && !budget_.allow_truncated) return *loss;
  Baseline baseline;
  baseline.warm_up = budget_.warm_up;
  for (const std::optional<std::string>& name : each_allocator()) {
    if (const auto found = doubt_about_peak(session_.run(), name, budget_.warm_up)) return *found;
    const AllocatorId allocator = known_allocator(name);
    if (const auto unseen = doubt_about_unseen_memory(allocator)) return *unseen;
    baseline.allocators[valid_utf8(names_[allocator])] = profile_of(allocator);
  }
  return baseline;
}

// Never empty, so that a log without allocators is declined in place of passing unasked.
PeakRules::AllocatorNames PeakRules::each_allocator() const {
  if (budget_.allocator) return {budget_.allocator};
  const std::vector<std::string> names = accounts_.list_names(names_);
  AllocatorNames all(names.begin(), names.end());
  // A dump may be all that the log has of an allocator.
  for (AllocatorId id; id.index < accounts_.all.size(); ++id.index) {
    if (accounts_[id].reported_peak && !accounts_.find(names_[id], names_)) all.emplace_back(names_[id]);
  }
  if (all.empty()) return {std::nullopt};
  return all;
}

// An allocator on one side only is no pass: the job may have moved to another device.
void PeakRules::judge_increases(const Baseline& baseline, std::vector<RuleResult>& results) const {
  const AllocatorNames own = each_allocator();
  std::set<std::optional<std::string>> names(own.begin(), own.end());
  if (!budget_.allocator) {
    for (const auto& [name, peak] : baseline.allocators) names.insert(name);
  }
  for (const std::optional<std::string>& name : names) {
    if (!name || !baseline.allocators.contains(*name)) {
      results.push_back(
          {.rule = Rule::kMaxIncrease, .allocator = name, .doubt = doubt::NotInBaseline{name.value_or("")}});
      continue;
    }
    const PeakProfile& before = baseline.allocators.at(*name);
    const bool repeats = before.repeatable && repeatable_peak(name);
    const Bytes level = repeats ? before.repeatable.value_or(0) : before.bytes;
    results.push_back(judge_peak(Rule::kMaxIncrease, name, raised_limit(level, budget_.max_increase), before));
    RuleResult& result = results.back();
    result.baseline_peak = level;
    if (result.status() != RuleStatus::kFailed && !before.lacks_padding && !repeats)
      hold_own_figure_to_baseline(before, result);
  }
}

RuleResult PeakRules::judge_peak(Rule rule, const std::optional<std::string>& name, Bytes limit,
                                 const PeakProfile& before) const {
  RuleResult result{.rule = rule, .allocator = name, .limit = limit};
  result.doubt = doubt_about_peak(session_.run(), name, budget_.warm_up);
  if (result.doubt) return result;
  const AllocatorId allocator = known_allocator(name);
  result.actual = accounts_[allocator].peak.bytes;
  result.is_computed = accounts_[allocator].is_computed;
  if (before.lacks_padding && !accounts_[allocator].peak.is_folded) {
    result.actual = 0;
    for (const Buffer* buffer : buffers_at_peak(session_.run(), allocator)) *result.actual += buffer->requested;
  }
  result.step = steps_.number_of(peak_step(accounts_[allocator], steps_));
  if (before.repeatable && repeatable_peak(name)) {
    result.actual = repeatable_peak(name);
    result.step = steps_.number_at(accounts_[allocator].repeatable.requested.span);
    result.is_without_padding = true;
  }
  if (result.status() == RuleStatus::kFailed) result.culprits = culprits_on(allocator, before);
  if (result.status() == RuleStatus::kPassed) result.doubt = doubt_about_unseen_memory(allocator);
  return result;
}

// Only a recording with the whole trace has all that was asked for. Its arrays from Python count as the agent saw them.
std::optional<Bytes> PeakRules::repeatable_peak(const std::optional<std::string>& name) const {
  const AgentReport& agent = session_.run().agent;
  const std::optional<AllocatorId> allocator = name ? accounts_.find(*name, names_) : std::nullopt;
  if (!allocator || !agent.has_agent || !accounts_[*allocator].totals.traced) return std::nullopt;
  const AllocatorTraits traits = allocator_traits(names_[*allocator]);
  if (traits.traces_only_large) return std::nullopt;
  const RepeatablePeak& peak = accounts_[*allocator].repeatable;
  return peak.requested.bytes + (traits.on_cpu && agent.python_data > 0 ? agent.python_data : peak.python_data);
}

// It sees what the records miss, so it can break a rule whatever they add up to.
void PeakRules::hold_own_figure_to(Bytes limit, RuleResult& result) const {
  const std::optional<AllocatorId> allocator = with_own_figure(result.allocator);
  if (!allocator || doubt_if<doubt::AllWarmUp>(result.doubt) != nullptr) return;
  const Account& account = accounts_[*allocator];
  const ReportedPeak reported = account.reported_peak.value_or(ReportedPeak{});
  const bool is_over = reported.bytes > limit;
  if (!counts_after_warm_up(reported)) {
    // With the whole trace, the later steps' own peaks are known.
    const bool is_excused = reported.span && account.totals.traced;
    if (is_over && !is_excused && result.status() == RuleStatus::kPassed) {
      result.doubt = doubt::UnplacedPeak{reported.bytes};
    }
    return;
  }
  if (reported.bytes <= result.actual || (result.doubt && !is_over)) return;
  result.doubt.reset();
  result.limit = limit;
  result.actual = reported.bytes;
  result.is_reported_peak = true;
  result.step.reset();
  if (reported.span) result.step = steps_.number_at(*reported.span);
  if (is_over && result.rule == Rule::kMaxPeak) result.culprits = culprits_on(*allocator, {});
}

// Like is held to like: the allocator's own figure may be far above what the records add up to.
void PeakRules::hold_own_figure_to_baseline(const PeakProfile& before, RuleResult& result) const {
  const std::optional<AllocatorId> allocator = with_own_figure(result.allocator);
  if (!allocator) return;
  RuleResult own = result;
  hold_own_figure_to(raised_limit(before.reported.value_or(before.bytes), budget_.max_increase), own);
  if (own.status() <= result.status()) return;
  if (before.reported) {
    own.baseline_peak = before.reported;
    result = std::move(own);
  } else if (!accounts_[*allocator].totals.traced) {
    // With the trace, the records miss nothing, and their comparison stands.
    result.doubt = doubt::BaselineLacksOwnPeak{accounts_[*allocator].reported_peak_bytes().value_or(0)};
  }
}

bool PeakRules::counts_after_warm_up(const ReportedPeak& reported) const {
  if (budget_.warm_up == 0) return true;
  return reported.span && static_cast<size_t>(steps_.count_before(*reported.span)) >= budget_.warm_up;
}

std::optional<AllocatorId> PeakRules::with_own_figure(const std::optional<std::string>& name) const {
  for (AllocatorId id; id.index < accounts_.all.size(); ++id.index) {
    if (accounts_[id].reported_peak && names_[id] == name) return id;
  }
  return std::nullopt;
}

std::optional<Doubt> PeakRules::doubt_about_unseen_memory(AllocatorId allocator) const {
  const bool has_own_figure = accounts_[allocator].reported_peak.has_value();
  if (budget_.allow_truncated || has_own_figure) return std::nullopt;
  for (const Warning& warning : session_.run().warnings) {
    const bool hides_temporaries = warning.anomaly == Anomaly::kUntracedXla || warning.anomaly == Anomaly::kSnapshot ||
                                   warning.anomaly == Anomaly::kLiveArraysOnly;
    if (hides_temporaries && warning.concerns(names_[allocator])) return doubt::PeakIsLowerBound{warning};
  }
  return std::nullopt;
}

// For a name whose peak is not in doubt.
AllocatorId PeakRules::known_allocator(const std::optional<std::string>& name) const {
  return accounts_.find(name.value(), names_).value();
}

// A baseline knows kernels by name alone, since lines move. So an increase has a line only if its kernel has just one.
std::vector<Culprit> PeakRules::culprits_on(AllocatorId allocator, const PeakProfile& before) const {
  // A dump may be all that the log has of it.
  if (!accounts_.find(names_[allocator], names_) || accounts_[allocator].peak.is_folded) return {};
  std::vector<Culprit> holders;
  for (const KernelShare& share : shares_by_kernel(peak_composition_of(session_, allocator).buffers, names_)) {
    if (share.bytes > 0)
      holders.push_back({valid_utf8(names_[share.largest->kernel]), share.bytes, names_[share.largest->place]});
  }
  if (before.by_kernel.empty()) {
    holders.resize(std::min(holders.size(), kMostCulprits));
    return holders;
  }
  std::vector<Culprit> culprits = culprits_of(profile_of(allocator), before);
  for (Culprit& culprit : culprits) {
    if (std::ranges::count(holders, culprit.kernel, &Culprit::kernel) != 1) continue;
    culprit.place = std::ranges::find(holders, culprit.kernel, &Culprit::kernel)->place;
  }
  return culprits;
}

PeakProfile PeakRules::profile_of(AllocatorId allocator) const {
  PeakProfile profile{.bytes = accounts_[allocator].peak.bytes, .repeatable = repeatable_peak(names_[allocator])};
  const std::optional<ReportedPeak>& reported = accounts_[allocator].reported_peak;
  if (reported && counts_after_warm_up(*reported)) profile.reported = reported->bytes;
  if (accounts_[allocator].peak.is_folded) return profile;
  for (const Buffer* buffer : buffers_at_peak(session_.run(), allocator)) {
    profile.by_kernel[valid_utf8(names_[buffer->kernel])] += buffer->bytes;
  }
  return profile;
}

}  // namespace

std::vector<RuleResult> judge_peak_rules(const Session& session, const Budget& budget) {
  return PeakRules(session, budget).judge();
}

std::variant<Baseline, Doubt> peaks_as_baseline(const Session& session, const Budget& budget) {
  return PeakRules(session, budget).as_baseline();
}

}  // namespace mlog
