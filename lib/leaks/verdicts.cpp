#include "leaks/verdicts.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "leaks/by_loop.h"
#include "leaks/suspects.h"

namespace mlog {
namespace {

// A total that moves by under this part of a pile's rise has not moved with it. Noise is left that much room.
constexpr Bytes kRiseForEachByteOfPlay = 4;
// A leak moves the lows and the highs of its sizes, against both earlier times. An input pipeline's buffers of the same
// size may spoil one of those four comparisons, or fake one.
constexpr int kAgreementsOfGrowth = 3;
constexpr int kAgreementsOfDoubt = 2;
// What leaks explain is kept no finer than a long history is, or thousands of one size would take quadratic time.
constexpr int64_t kMostExplainedSteps = 512;
// A model is unlikely to have this many layers with weights of one size.
constexpr int64_t kMoreThanLayers = 32;

// What the allocator's totals say of a pile that has risen.
enum class TotalsSay : uint8_t {
  kHandOver,  // It only replaces other buffers.
  kUnclear,
  kGrowth,
};

// In how many of their lows and their highs `all` rose by over half as much as `own`, from the steps in
// [first, split) to those in [split, end).
int count_agreements(const Series& all, const Series& own, int64_t first, int64_t split, int64_t end) {
  const auto rise_in_lows = [&](const Series& each) { return each.lowest(split, end) - each.lowest(first, split); };
  const auto rise_in_highs = [&](const Series& each) { return each.highest(split, end) - each.highest(first, split); };
  int agreements = 0;
  if (rise_in_lows(all) > rise_in_lows(own) / 2) ++agreements;
  if (rise_in_highs(all) > rise_in_highs(own) / 2) ++agreements;
  return agreements;
}

// The climb's last quarter is compared with all that came before, which sees through a cycle; and with the time since
// the middle of the run, which sees past a cache that filled early.
TotalsSay compare_last_quarter(const Series& all, const Growth& growth) {
  const Climb& climb = growth.climb;
  const int64_t end = growth.steps;
  const int64_t split = std::max(kWarmUpSteps + 1, climb.last_rise - (climb.last_rise - climb.start) / 4);
  const int64_t middle = std::clamp(middle_of(end), kWarmUpSteps, split - 1);
  const int agreements = count_agreements(all, growth.bytes, kWarmUpSteps, split, end) +
                         count_agreements(all, growth.bytes, middle, split, end);
  if (agreements >= kAgreementsOfGrowth) return TotalsSay::kGrowth;
  if (agreements >= kAgreementsOfDoubt) return TotalsSay::kUnclear;
  return TotalsSay::kHandOver;
}

// Holds the parts to the whole: a pile is growth only if the allocator has more for it, and no rise counts twice.
class AllocatorTotals {
 public:
  AllocatorTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator);

  const Levels& whole() const { return whole_; }
  std::vector<StuckBuffers> stuck_by_size(const Buffers& buffers) const;

  TotalsSay compare_with(const Buffers& pile, const Growth& growth) const;
  // The pile is growth, and so explains that much of the rise in its sizes.
  void count_as_explained(const Buffers& pile);

 private:
  const Histories& histories_of(SizeBand size) const { return sizes_.at({allocator_, size}); }
  bool whole_stands_still(const Growth& growth) const;

  const RunClock& clock_;
  const SizeHistories& sizes_;
  AllocatorId allocator_;
  Levels whole_;
  std::map<SizeBand, std::map<int64_t, Bytes>> explained_;  // By the step in which it arrived.
};

AllocatorTotals::AllocatorTotals(const RunClock& clock, const SizeHistories& sizes, AllocatorId allocator)
    : clock_(clock), sizes_(sizes), allocator_(allocator) {
  LevelChanges changes;
  for (auto size = sizes.lower_bound({allocator, 0}); size != sizes.end() && size->first.first == allocator; ++size) {
    clock.add_changes(size->second, changes);
  }
  whole_ = changes.sum();
}

std::vector<StuckBuffers> AllocatorTotals::stuck_by_size(const Buffers& buffers) const {
  std::map<SizeBand, Buffers> by_size;
  for (const Buffer* buffer : buffers) by_size[size_band_of(buffer->requested)].push_back(buffer);
  std::vector<StuckBuffers> groups;
  groups.reserve(by_size.size());
  for (auto& [size, of_one_size] : by_size) {
    std::sort(of_one_size.begin(), of_one_size.end());
    groups.push_back(stuck_among(std::move(of_one_size), clock_.stuck_before(histories_of(size)), clock_));
  }
  return groups;
}

TotalsSay AllocatorTotals::compare_with(const Buffers& pile, const Growth& growth) const {
  if (whole_stands_still(growth)) return TotalsSay::kHandOver;
  // A buffer that gets larger leaves its size behind, so only the whole can speak against it.
  if (!growth.gains_buffers) return TotalsSay::kGrowth;
  std::set<SizeBand> sizes;
  for (const Buffer* buffer : pile) sizes.insert(size_band_of(buffer->requested));
  // Where no buffer of these sizes was ever freed in old age, there was nothing to hand over.
  const auto frees_only_young = [&](SizeBand size) {
    return clock_.stuck_before(histories_of(size)) > middle_of(growth.steps);
  };
  if (std::ranges::all_of(sizes, frees_only_young)) return TotalsSay::kGrowth;

  LevelChanges unexplained;
  for (const SizeBand size : sizes) {
    clock_.add_changes(histories_of(size), unexplained);
    if (!explained_.contains(size)) continue;
    for (const auto& [step, bytes] : explained_.at(size)) unexplained.add(step, {.requested = bytes}, {});
  }
  return compare_last_quarter(unexplained.sum().requested, growth);
}

// Then the pile took the place of something, whatever the sizes. A total that falls proves nothing of the kind: a
// shuffle buffer drains beside a leak.
bool AllocatorTotals::whole_stands_still(const Growth& growth) const {
  const int64_t first = std::max(kWarmUpSteps, growth.climb.start - 1);
  const int64_t last = growth.climb.last_rise;
  const Bytes play = (growth.bytes.at(last) - growth.bytes.at(first)) / kRiseForEachByteOfPlay;
  const Series& total = whole_.requested;
  const Bytes at_first = total.at(first);
  return std::ranges::all_of(total.points_in(first, last + 1),
                             [&](const Series::Point& point) { return std::abs(point.value - at_first) < play; });
}

void AllocatorTotals::count_as_explained(const Buffers& pile) {
  const int64_t coarseness = clock_.size() / kMostExplainedSteps + 1;
  for (const Buffer* buffer : pile) {
    const int64_t step = clock_.arrival_of(*buffer) / coarseness * coarseness;
    explained_[size_band_of(buffer->requested)][step] += buffer->requested;
  }
}

struct Findings {
  std::vector<LeakSite> rows;
  std::set<SiteIndex> handed_over;
  Buffers state;  // Taken out of the rows. It is claimed, so that no other loop takes it for its site's growth.
};

// Seeks growth in ever wider groups: a kernel or a family of names, a size, the rest of the allocator. The first group
// that shows it gets the buffers. What is sure comes before what is in doubt, and whatever is left is stable.
class AllocatorJudge {
 public:
  // The rows are added to `found`.
  AllocatorJudge(const Run& run, const RunClock& clock, KeptBuffers& kept, AllocatorId allocator,
                 std::vector<SiteIndex> sites, Findings& found)
      : clock_(clock),
        kept_(kept),
        candidates_(run.steps, run.lifetimes, clock, kept),
        rows_(run.steps, run.lifetimes, clock),
        suspects_(run.lifetimes.sites, clock, candidates_),
        totals_(clock, run.lifetimes.sizes, allocator),
        sites_(std::move(sites)),
        found_(found) {}

  void seek_growth(const Names& names) {
    for (auto& [bytes, suspect] : suspects_.by_name(sites_, names)) judge_or_defer(std::move(suspect));
    const Buffers added = kept_.unclaimed(suspects_.lasting_additions(sites_));
    for (const StuckBuffers& stuck : totals_.stuck_by_size(added)) judge_or_defer(suspects_.of_one_size(stuck));
    judge_or_defer(suspects_.of_rare_kernels(unexplained_sites()));
    judge_or_defer(suspects_.of_allocator(unexplained_sites()));
  }

  void judge_doubts() {
    for (auto& [bytes, suspect] : doubts_) {
      if (!keep_unclaimed(suspect)) continue;
      if (totals_.compare_with(suspect.pile, suspect.growth) == TotalsSay::kHandOver) {
        note_hand_over(suspect);
      } else {
        add_row(suspect);
      }
    }
  }

  // For the whole run's clock, once all others have had their turn.
  void judge_the_rest() {
    if (clock_.counts_steps()) seek_late_pile();
    for (const SiteIndex site : sites_) {
      Buffers rest = kept_.unclaimed(candidates_.of({&site, 1}));
      if (!rest.empty()) found_.rows.push_back(rows_.of_rest(std::move(rest), found_.handed_over.contains(site)));
    }
  }

 private:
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
    // Much rises once or twice in a healthy job, so a doubt takes one kernel's repeated rises, or a large one.
    const bool rose_often = suspect->grouped_by == GroupedBy::kKernel && suspect->growth.climb.rises >= kFewestRises;
    if (rose_often || is_large(suspect->growth)) add_suspect(doubts_, std::move(*suspect));
  }

  // A loop that the agent did not see may follow the steps, and leak. But a prediction gathers its results too,
  // and a model may be loaded again. So it takes more than all that the steps held, or very many unnamed buffers of
  // one size.
  void seek_late_pile() {
    Buffers pile = kept_.unclaimed(candidates_.after_last_step(sites_));
    std::erase_if(pile, [&](const Buffer* buffer) { return rows_.is_in_phase(*buffer); });
    std::map<SiteIndex, int64_t> unnamed;
    int64_t most_alike = 0;
    for (const Buffer* buffer : pile) {
      const bool is_from_trace = buffer->origin == Origin::kUnnamed || buffer->origin == Origin::kCalled;
      if (is_from_trace) most_alike = std::max(most_alike, ++unnamed[buffer->site]);
    }
    const Bytes held_by_steps = totals_.whole().held.at(clock_.size() - 1);
    const bool outweighs_steps = pile.size() >= kStepsForVerdict && total_bytes(pile) > held_by_steps;
    if (!outweighs_steps && most_alike < kMoreThanLayers) return;
    kept_.claim(pile);
    found_.rows.push_back(rows_.of_late_pile(std::move(pile)));
  }

  // Takes out of the pile what other rows have. Returns whether any of it is left.
  bool keep_unclaimed(Suspect& suspect) const {
    suspect.pile = kept_.unclaimed(std::move(suspect.pile));
    return !suspect.pile.empty();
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

  void add_row(Suspect& suspect) {
    totals_.count_as_explained(suspect.pile);
    kept_.claim(suspect.pile);
    std::ranges::copy(suspects_.take_out_state(suspect), std::back_inserter(found_.state));
    explained_.insert(suspect.sites.begin(), suspect.sites.end());
    found_.rows.push_back(rows_.of_suspect(suspect));
  }

  void note_hand_over(const Suspect& suspect) {
    for (const Buffer* buffer : suspect.pile) found_.handed_over.insert(buffer->site);
  }

  std::vector<SiteIndex> unexplained_sites() const {
    std::vector<SiteIndex> sites = sites_;
    std::erase_if(sites, [&](SiteIndex site) { return explained_.contains(site); });
    return sites;
  }

  const RunClock& clock_;
  KeptBuffers& kept_;
  Candidates candidates_;
  LeakRows rows_;
  SuspectFinder suspects_;
  AllocatorTotals totals_;
  std::vector<SiteIndex> sites_;
  LargestFirst doubts_;
  std::set<SiteIndex> explained_;  // Their rise has a row.
  Findings& found_;
};

using SitesByAllocator = std::map<AllocatorId, std::vector<SiteIndex>>;

// A suite has thousands of loops, so each looks only at the sites that it has left something of.
SitesByAllocator sites_for(const RunClock& clock, const Run& run, const KeptBuffers& kept) {
  SitesByAllocator found;
  const std::deque<Site>& sites = run.lifetimes.sites;
  if (clock.loop() == kNoPhase) {
    for (SiteIndex site = 0; site < sites.size(); ++site) found[sites[site].key.allocator].push_back(site);
    return found;
  }
  const Phases& phases = run.steps.phases;
  std::set<SiteIndex> own;
  for (const Buffer& buffer : kept.born_in(phases[phases.outermost_loop(clock.loop())].window())) {
    if (kept.is_free_to_claim(buffer) && clock.covers(buffer)) own.insert(buffer.site);
  }
  for (const SiteIndex site : own) found[sites[site].key.allocator].push_back(site);
  return found;
}

}  // namespace

std::vector<LeakSite> find_leak_sites(const Run& run, const Holders& holders) {
  KeptBuffers kept(run.lifetimes);
  Findings found;
  std::vector<RunClock> clocks = clocks_of(run.steps);
  if (const auto failed = std::ranges::find(run.failures, run.number, &LoggedFailure::run);
      failed != run.failures.end()) {
    for (RunClock& clock : clocks) clock.note_failure(failed->span);
  }
  std::deque<AllocatorJudge> judges;
  for (const RunClock& clock : clocks) {
    for (auto& [allocator, sites] : sites_for(clock, run, kept)) {
      judges.emplace_back(run, clock, kept, allocator, std::move(sites), found).seek_growth(*run.names);
    }
  }
  const RunClock whole(run.steps);
  complete_piles(found.rows, run, holders, kept);
  const LeakRows rows(run.steps, run.lifetimes, whole);
  for (Buffers& pile : claim_equal_rises(run, holders, kept))
    found.rows.push_back(rows.of_equal_rises(std::move(pile)));
  for (AllocatorJudge& judge : judges) judge.judge_doubts();
  judges.clear();
  kept.give_back(found.state);
  for (auto& [allocator, sites] : sites_for(whole, run, kept)) {
    AllocatorJudge(run, whole, kept, allocator, std::move(sites), found).judge_the_rest();
  }
  return std::move(found.rows);
}

}  // namespace mlog
