#include "leaks/verdicts.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "leaks/leak_site.h"
#include "leaks/suspects.h"

namespace mlog {
namespace {

// Turns buffers, and what was found about them, into a row with its figures.

class LeakRows {
 public:
  LeakRows(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock)
      : steps_(steps), sites_(lifetimes.sites), clock_(clock) {}

  // Growing or undecided.
  LeakSite of_suspect(const Suspect& suspect) const;
  LeakSite of_late_pile(Buffers buffers) const;
  // The candidates of one site that are in no other row.
  LeakSite of_rest(Buffers buffers, bool is_hand_over) const;

 private:
  LeakSite of_buffers(Buffers buffers) const;
  std::optional<int64_t> release_step(const LeakSite& site, const Growth& growth) const;
  Evidence evidence_of_level(const Levels& levels) const;
  bool piles_up_after_the_steps(const Buffers& buffers) const;

  const Steps& steps_;
  const std::deque<Site>& sites_;
  const RunClock& clock_;
};



bool has_mostly_proven_frees(const Buffers& buffers) {
  Bytes proven = 0;
  for (const Buffer* buffer : buffers) {
    if (buffer->origin != Origin::kInferred || buffer->free_logged) proven += buffer->bytes;
  }
  return proven * 2 > total_bytes(buffers);
}

// The requested bytes that one unit of the climb stands for.
double bytes_per_unit(const Growth& growth, Buffers pile) {
  if (growth.measure != Measure::kBuffers) return 1;
  std::ranges::sort(pile, {}, &Buffer::requested);
  const Buffer* median = pile[pile.size() / 2];
  return static_cast<double>(median->requested);
}

// Padding that every buffer has is part of the rate. What some get from a chunk too small to split is chance.
double padding_factor(const Buffers& pile) {
  Bytes requested = 0;
  Bytes least_padding = kMaxBytes;
  for (const Buffer* buffer : pile) {
    requested += buffer->requested;
    least_padding = std::min(least_padding, buffer->bytes - buffer->requested);
  }
  if (pile.size() == 1 || requested == 0) return 1;
  return 1 + static_cast<double>(least_padding) * static_cast<double>(pile.size()) / static_cast<double>(requested);
}

// No estimate may pass what the group ever held.
Bytes to_bytes(double estimate, Bytes most_held) {
  return std::llround(std::max(1.0, std::min(estimate, static_cast<double>(most_held))));
}

Reason reason_for(const Suspect& suspect) {
  if (!has_mostly_proven_frees(suspect.pile)) return Reason::kNoFrees;
  if (suspect.growth.is_sure) return Reason::kClimbs;
  if (suspect.growth.climb.goes_on) return Reason::kUnclearClimb;
  return Reason::kLateRise;
}


LeakSite LeakRows::of_buffers(Buffers buffers) const {
  LeakSite site;
  const SiteKey& first = sites_[buffers.front()->site].key;
  site.allocator = first.allocator;
  site.kind = first.kind;
  std::set<KernelId> listed;
  for (const Buffer* buffer : buffers) {
    const SiteKey& key = sites_[buffer->site].key;
    if (key.kind != SiteKind::kUnnamed) site.kind = key.kind;
    if (listed.insert(key.kernel).second) site.kernels.push_back(key.kernel);
  }
  site.bytes = total_bytes(buffers);
  site.buffers = std::move(buffers);
  // Unnamed sizes have no first name, so the one that holds the most stands for them.
  if (site.kind == SiteKind::kUnnamed && site.kernels.size() > 1) {
    const auto typical = std::ranges::find(site.kernels, sites_[site.typical().site].key.kernel);
    std::rotate(site.kernels.begin(), typical, typical + 1);
  }
  return site;
}

LeakSite LeakRows::of_suspect(const Suspect& suspect) const {
  const Growth& growth = suspect.growth;
  const Climb& climb = growth.climb;
  const double unit = bytes_per_unit(growth, suspect.pile) * padding_factor(suspect.pile);
  LeakSite site = of_buffers(suspect.pile);
  const Bytes most_held = std::max(site.bytes, suspect.held.highest(0, clock_.size()));
  if (site.kernels.size() > 1) site.grouped_by = suspect.grouped_by;
  site.reason = reason_for(suspect);
  // A rise shows as the next step begins.
  site.evidence = {.since_step = clock_.number_of(climb.start - 1),
                   .last_rise_step = clock_.number_of(climb.last_rise - 1),
                   .rises = climb.rises,
                   .rise = to_bytes(unit * static_cast<double>(climb.gain), most_held),
                   .period = climb.period};
  if (!clock_.counts_steps() || !growth.is_sure) return site;

  site.bytes_per_step = to_bytes(climb.per_step * unit, most_held);
  site.released_at_step = release_step(site, growth);
  for (const Series::Point& point : suspect.held.points_in(0, clock_.size())) {
    site.levels.push_back({clock_.number_of(point.step).value_or(0), point.value});
  }
  return site;
}

// Frees at exit are no release: the program must have gone on to do something else.
std::optional<int64_t> LeakRows::release_step(const LeakSite& site, const Growth& growth) const {
  if (growth.steps < clock_.size()) return clock_.number_of(growth.steps - 1);
  const Buffer& middle = *site.buffers[site.buffers.size() / 2];
  const bool went_on = middle.freed != kNever && middle.freed_span + 1 < steps_.spans.size();
  if (!went_on || site.buffers.size() == 1) return std::nullopt;
  return steps_.number_at(middle.freed_span);
}

LeakSite LeakRows::of_rest(Buffers buffers, bool is_hand_over) const {
  LeakSite site = of_buffers(std::move(buffers));
  if (!clock_.can_judge()) {
    site.reason = Reason::kTooShortToTell;
  } else if (piles_up_after_the_steps(site.buffers)) {
    site.reason = Reason::kAfterLastStep;
  } else {
    if (is_hand_over) site.reason = Reason::kHandOver;
    site.bytes_per_step = 0;
    site.evidence = evidence_of_level(clock_.levels_of(sites_[site.buffers.back()->site].histories));
  }
  return site;
}

Evidence LeakRows::evidence_of_level(const Levels& levels) const {
  Evidence evidence{.since_step = clock_.number_of(levels.requested.top_step(kWarmUpSteps, clock_.size()))};
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock_.size());
  const Bytes rise = levels.requested.lowest(fullest, clock_.size()) - levels.requested.at(kWarmUpSteps);
  if (rise <= 0) return evidence;
  evidence.rise = rise;
  evidence.last_rise_step = clock_.number_of(fullest);
  return evidence;
}

LeakSite LeakRows::of_late_pile(Buffers buffers) const {
  LeakSite site = of_buffers(std::move(buffers));
  if (site.kernels.size() > 1) site.grouped_by = GroupedBy::kAllocator;
  site.reason = Reason::kAfterLastStep;
  return site;
}

// Calls that follow the last step may be a leak of their own, or a prediction that gathers its results.
bool LeakRows::piles_up_after_the_steps(const Buffers& buffers) const {
  if (!clock_.counts_steps()) return false;
  std::set<SpanIndex> calls;
  for (const Buffer* buffer : buffers) {
    if (buffer->owner > steps_.list.back().span && buffer->special_step_id == 0) calls.insert(buffer->owner);
  }
  return calls.size() >= kStepsForVerdict;
}


// The largest is judged first, so that a leak's rise cannot pass for that of a smaller hand-over of the same size.
std::vector<Suspect> largest_first(std::vector<Suspect> suspects) {
  std::multimap<std::pair<Bytes, bool>, size_t, std::greater<>> order;
  for (size_t i = 0; i < suspects.size(); ++i) {
    order.emplace(std::pair(total_bytes(suspects[i].pile), suspects[i].grouped_by == GroupedBy::kKernel), i);
  }
  std::vector<Suspect> sorted;
  sorted.reserve(suspects.size());
  for (const auto& [rank, index] : order) sorted.push_back(std::move(suspects[index]));
  return sorted;
}

// Seeks growth in ever wider groups: a kernel or a family of names, a line, a size, the rest of the allocator. The
// first group that shows it gets the buffers. What is sure comes before what is in doubt, and whatever is left is
// stable.
class AllocatorJudge {
 public:
  AllocatorJudge(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock, Candidates& candidates,
                 AllocatorId allocator, std::vector<SiteIndex> sites)
      : clock_(clock),
        candidates_(candidates),
        rows_(steps, lifetimes, clock_),
        suspects_(lifetimes.sites, clock_, candidates),
        totals_(clock_, lifetimes.sizes, allocator),
        sites_(std::move(sites)) {}

  std::vector<LeakSite> judge(const Names& names) {
    if (clock_.can_judge()) seek_growth(names);
    if (clock_.counts_steps()) seek_late_pile();
    for (const SiteIndex site : sites_) {
      Buffers rest = candidates_.unclaimed(candidates_.of({&site, 1}));
      if (!rest.empty()) found_.push_back(rows_.of_rest(std::move(rest), handed_over_.contains(site)));
    }
    return std::move(found_);
  }

 private:
  void seek_growth(const Names& names) {
    for (Suspect& suspect : largest_first(suspects_.by_name(sites_, names))) judge_or_defer(std::move(suspect));
    for (Suspect& suspect : largest_first(suspects_.by_line(unexplained_sites(), names))) {
      judge_or_defer(std::move(suspect));
    }
    const Buffers added = candidates_.unclaimed(suspects_.lasting_additions(sites_));
    for (const StuckBuffers& stuck : totals_.stuck_by_size(added)) judge_or_defer(suspects_.of_one_size(stuck));
    judge_or_defer(suspects_.of_rare_kernels(unexplained_sites()));
    std::optional<Suspect> rest = suspects_.of_allocator(unexplained_sites());
    if (rest && rest->growth.is_sure) judge_or_defer(std::move(rest));
    judge_doubts();
    // Asked again, as a narrower doubt may have explained it.
    judge_or_defer(suspects_.of_allocator(unexplained_sites()));
    judge_doubts();
  }

  // Sure growth gets its row now. What is in doubt waits, as it may be part of some wider group's sure growth.
  void judge_or_defer(std::optional<Suspect> suspect) {
    if (!suspect) return;
    if (suspect->growth.is_sure) {
      if (!keep_unclaimed(*suspect)) return;
      const TotalsSay totals = totals_.compare_with(suspect->pile, suspect->growth);
      if (totals == TotalsSay::kGrowth) return add_row(*suspect);
      if (totals == TotalsSay::kHandOver) return note_hand_over(*suspect);
      suspect->growth.is_sure = false;
    }
    const bool rose_often = suspect->grouped_by == GroupedBy::kKernel && suspect->growth.climb.rises >= kFewestRises;
    if (rose_often || is_large(suspect->growth)) doubts_.push_back(std::move(*suspect));
  }

  void judge_doubts() {
    for (Suspect& suspect : largest_first(std::exchange(doubts_, {}))) {
      if (!keep_unclaimed(suspect)) continue;
      const TotalsSay totals = totals_.compare_with(suspect.pile, suspect.growth);
      if (totals == TotalsSay::kHandOver) {
        note_hand_over(suspect);
      } else if (totals == TotalsSay::kGrowth || suspect.growth.climb.goes_on) {
        add_row(suspect);
      }
    }
  }

  // An eager loop that follows `fit` may leak, and has no steps to show it. But a prediction gathers its results too,
  // and a model may be loaded again. So it takes more than all that the steps held, or more unnamed buffers of one
  // size than a model's layers are likely to have.
  void seek_late_pile() {
    constexpr size_t kMoreThanLayers = 32;
    Buffers pile = candidates_.unclaimed(candidates_.after_last_step(sites_));
    std::map<SiteIndex, size_t> unnamed;
    size_t most_alike = 0;
    for (const Buffer* buffer : pile) {
      const bool is_from_trace = buffer->origin == Origin::kUnnamed || buffer->origin == Origin::kCalled;
      if (is_from_trace) most_alike = std::max(most_alike, ++unnamed[buffer->site]);
    }
    const Bytes held_by_steps = totals_.whole().held.at(clock_.size() - 1);
    const bool outweighs_steps = pile.size() >= kStepsForVerdict && total_bytes(pile) > held_by_steps;
    if (!outweighs_steps && most_alike < kMoreThanLayers) return;
    candidates_.claim(pile);
    found_.push_back(rows_.of_late_pile(std::move(pile)));
  }

  // Takes out of the pile what other rows have. Returns whether most of it is left.
  bool keep_unclaimed(Suspect& suspect) const {
    const Bytes all = total_bytes(suspect.pile);
    suspect.pile = candidates_.unclaimed(std::move(suspect.pile));
    return !suspect.pile.empty() && total_bytes(suspect.pile) * 2 >= all;
  }

  // Whether it rose by much in the second half of the run, and the allocator's total with it.
  bool is_large(const Growth& growth) const {
    const int64_t last = clock_.size() - 1;
    const int64_t middle = middle_of(clock_.size());
    const Series& total = totals_.whole().requested;
    const Bytes own_rise = growth.bytes.at(last) - growth.bytes.at(middle);
    if (static_cast<double>(own_rise) < kShareWorthADoubt * static_cast<double>(total.at(last))) return false;
    const Bytes total_rise = total.at(last) - total.highest(kWarmUpSteps, middle + 1);
    return static_cast<double>(total_rise) >= kShareWorthADoubt * static_cast<double>(total.at(last));
  }

  void add_row(const Suspect& suspect) {
    totals_.count_as_explained(suspect.pile);
    candidates_.claim(suspect.pile);
    explained_.insert(suspect.sites.begin(), suspect.sites.end());
    found_.push_back(rows_.of_suspect(suspect));
  }

  void note_hand_over(const Suspect& suspect) {
    for (const Buffer* buffer : suspect.pile) handed_over_.insert(buffer->site);
  }

  std::vector<SiteIndex> unexplained_sites() const {
    std::vector<SiteIndex> sites = sites_;
    std::erase_if(sites, [&](SiteIndex site) { return explained_.contains(site); });
    return sites;
  }

  const RunClock& clock_;
  Candidates& candidates_;
  LeakRows rows_;
  SuspectFinder suspects_;
  AllocatorTotals totals_;
  std::vector<SiteIndex> sites_;
  std::vector<Suspect> doubts_;
  std::set<SiteIndex> explained_;  // Their rise has a row.
  std::set<SiteIndex> handed_over_;
  std::vector<LeakSite> found_;
};

}  // namespace

std::vector<LeakSite> find_leak_sites(const Names& names, const Steps& steps, const Lifetimes& lifetimes) {
  const RunClock clock(steps);
  Candidates candidates(steps, lifetimes, clock);
  std::map<AllocatorId, std::vector<SiteIndex>> by_allocator;
  for (SiteIndex site = 0; site < lifetimes.sites.size(); ++site) {
    by_allocator[lifetimes.sites[site].key.allocator].push_back(site);
  }
  std::vector<LeakSite> found;
  for (auto& [allocator, sites] : by_allocator) {
    std::ranges::move(AllocatorJudge(steps, lifetimes, clock, candidates, allocator, std::move(sites)).judge(names),
                      std::back_inserter(found));
  }
  return found;
}

}  // namespace mlog
