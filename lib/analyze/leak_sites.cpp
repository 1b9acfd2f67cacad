#include "analyze/leak_sites.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyze/hand_over.h"
#include "analyze/leak_rows.h"
#include "analyze/suspects.h"

namespace mlog {
namespace {

// Seeks growth in ever wider groups: a kernel or a family of names, a size, the whole allocator. The first group that
// shows it gets the buffers. What is sure comes before what is in doubt, and whatever is left is stable.
class AllocatorJudge {
 public:
  AllocatorJudge(const Steps& steps, const Lifetimes& lifetimes, Candidates& candidates, AllocatorId allocator,
                 std::vector<SiteIndex> sites)
      : clock_(steps),
        candidates_(candidates),
        rows_(steps, lifetimes, clock_),
        suspects_(lifetimes.sites, clock_, candidates),
        sizes_(clock_, lifetimes.sizes, allocator),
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
    whole_ = sizes_.of_all_sizes();
    for (Suspect& suspect : largest_first(suspects_.by_name(sites_, names))) hear(std::move(suspect));
    for (const StuckBuffers& stuck : sizes_.stuck_by_size(candidates_.unclaimed(suspects_.added_at(sites_)))) {
      hear(suspects_.of_one_size(stuck));
    }
    // After a narrower finding, the whole would only show the same again.
    if (found_.empty()) hear(suspects_.of_rare_kernels(sites_));
    std::optional<Suspect> of_whole;
    if (found_.empty()) of_whole = suspects_.of_allocator(sites_, whole_);
    if (of_whole && of_whole->growth.is_sure) add_row(*of_whole);
    for (Suspect& suspect : largest_first(std::move(doubts_))) hear_doubt(std::move(suspect));
    if (found_.empty() && of_whole && is_large(of_whole->growth)) add_row(*of_whole);
  }

  // An eager loop that follows `fit` may leak, and has no steps to show it. But a prediction gathers its results too,
  // and a model may be loaded again, so it takes more than all that the steps held.
  void seek_late_pile() {
    Buffers pile = candidates_.unclaimed(candidates_.after_last_step(sites_));
    if (pile.size() < kStepsForVerdict || total_bytes(pile) <= whole_.held.at(clock_.size() - 1)) return;
    candidates_.claim(pile);
    found_.push_back(rows_.of_late_pile(std::move(pile)));
  }

  // So that a leak's rise cannot back a smaller hand-over of the same size.
  static std::vector<Suspect> largest_first(std::vector<Suspect> suspects) {
    std::multimap<std::pair<Bytes, bool>, size_t, std::greater<>> order;
    for (size_t i = 0; i < suspects.size(); ++i) {
      order.emplace(std::pair(total_bytes(suspects[i].pile), suspects[i].grouped_by == GroupedBy::kKernel), i);
    }
    std::vector<Suspect> sorted;
    sorted.reserve(suspects.size());
    for (const auto& [rank, index] : order) sorted.push_back(std::move(suspects[index]));
    return sorted;
  }

  void hear(std::optional<Suspect> suspect) {
    if (!suspect) return;
    if (suspect->growth.is_sure) {
      const std::optional<Backing> backing = check_backing(*suspect);
      if (backing == Backing::kFull) add_row(*suspect);
      if (backing != Backing::kUnclear) return;
      suspect->growth.is_sure = false;
    }
    const bool rose_often = suspect->grouped_by == GroupedBy::kKernel && suspect->growth.climb.rises >= kFewestRises;
    if (rose_often || is_large(suspect->growth)) doubts_.push_back(std::move(*suspect));
  }

  void hear_doubt(Suspect suspect) {
    const std::optional<Backing> backing = check_backing(suspect);
    if (backing == Backing::kFull || (backing == Backing::kUnclear && suspect.growth.climb.goes_on)) add_row(suspect);
  }

  // Takes what has a row out of the pile. Nothing if that was most of it.
  std::optional<Backing> check_backing(Suspect& suspect) {
    const Bytes all = total_bytes(suspect.pile);
    suspect.pile = candidates_.unclaimed(std::move(suspect.pile));
    if (suspect.pile.empty() || total_bytes(suspect.pile) * 2 < all) return std::nullopt;
    const Backing backing = sizes_.backing_for(suspect.pile, suspect.growth);
    if (backing == Backing::kNone) {
      for (const Buffer* buffer : suspect.pile) handed_over_.insert(buffer->site);
    }
    return backing;
  }

  // Whether it rose by much in the second half of the run, and the allocator's total with it.
  bool is_large(const Growth& growth) const {
    const int64_t last = clock_.size() - 1;
    const int64_t middle = clock_.size() / 2;
    const Series& total = whole_.requested;
    const Bytes rise = std::min(growth.bytes.at(last) - growth.bytes.at(middle),
                                total.at(last) - total.highest(kWarmUpSteps, middle + 1));
    return static_cast<double>(rise) >= kShareWorthADoubt * static_cast<double>(total.at(last));
  }

  void add_row(const Suspect& suspect) {
    sizes_.spend_on(suspect.pile);
    candidates_.claim(suspect.pile);
    found_.push_back(rows_.of_suspect(suspect));
  }

  RunClock clock_;
  Candidates& candidates_;
  LeakRows rows_;
  SuspectFinder suspects_;
  SizeTotals sizes_;
  std::vector<SiteIndex> sites_;
  Levels whole_;
  std::vector<Suspect> doubts_;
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
    std::ranges::move(AllocatorJudge(steps, lifetimes, candidates, allocator, std::move(sites)).judge(names),
                      std::back_inserter(found));
  }
  return found;
}

}  // namespace mlog
