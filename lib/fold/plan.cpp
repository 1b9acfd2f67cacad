#include "fold/plan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace mlog {
namespace {

// The parts of one run that are kept.
class KeptParts {
 public:
  explicit KeptParts(const RunOutline& run) : run_(&run) {}

  // With the fold that it takes, if it splits one in two. The steps that are promised come before a pile's ids.
  Bytes cost_of(OffsetRange range, Worth worth) const {
    Bytes cost = range.size();
    bool touches = range.begin == run_->range.begin;
    for (auto part = first_reaching(range.begin); part != begins_.end() && part->second <= range.end; ++part) {
      cost -= std::min(part->first, range.end) - std::max(part->second, range.begin);
      touches = true;
    }
    if (touches) return cost;
    return cost + (worth <= Worth::kFirstStep ? run_->least_size_of_a_fold : run_->size_of_a_fold);
  }

  void add(OffsetRange range) {
    for (auto part = first_reaching(range.begin); part != begins_.end() && part->second <= range.end;) {
      range = {std::min(range.begin, part->second), std::max(range.end, part->first)};
      part = begins_.erase(part);
    }
    begins_[range.end] = range.begin;
  }

  // Leaves out what is smaller than its fold would be.
  void add_rest_to(OffsetRanges& folds) const {
    Offset begin = run_->range.begin;
    for (const auto& [kept_end, kept_begin] : begins_) {
      const OffsetRange rest{std::exchange(begin, kept_end), kept_begin};
      const auto is_in_rest = [&](const OffsetRange& old) { return old.begin >= rest.begin && old.begin < rest.end; };
      if (rest.size() > run_->least_size_of_a_fold || std::ranges::any_of(run_->folded, is_in_rest))
        folds.push_back(rest);
    }
  }

 private:
  std::map<Offset, Offset>::const_iterator first_reaching(Offset offset) const { return begins_.lower_bound(offset); }

  const RunOutline* run_;
  std::map<Offset, Offset> begins_;  // By end.
};

}  // namespace

FoldPlan plan_folds(const Outline& outline, Bytes room, Worth least) {
  // What is merely good to have must not take the room of the other steps' totals.
  constexpr Bytes kPartsOfRoomForExtras = 3;
  struct Request {
    Worth worth;
    size_t turn;  // So that the runs and processes get theirs by turns.
    OffsetRange range;
    KeptParts* kept;
  };
  std::vector<std::vector<KeptParts>> kept;
  std::vector<Request> requests;
  for (const std::vector<RunOutline>& runs : outline.processes) {
    kept.emplace_back(runs.begin(), runs.end());
    for (size_t run = 0; run < runs.size(); ++run) {
      std::map<Worth, size_t> turns;
      for (const Wish& wish : runs[run].wishes)
        requests.push_back({wish.worth, turns[wish.worth]++, wish.range, &kept.back()[run]});
    }
  }
  std::ranges::stable_sort(requests, {}, [](const Request& each) { return std::pair(each.worth, each.turn); });

  Bytes spent = 0;
  for (const Request& request : requests) {
    if (request.worth > least) break;
    const Bytes cost = request.kept->cost_of(request.range, request.worth);
    const Bytes limit = request.worth <= Worth::kBesidePeak ? room : room / kPartsOfRoomForExtras;
    if (request.worth != Worth::kAlways && spent + cost > limit) continue;
    request.kept->add(request.range);
    if (request.worth != Worth::kAlways) spent += cost;
  }

  FoldPlan plan{{}, outline.size};
  for (const std::vector<KeptParts>& runs : kept) {
    OffsetRanges& folds = plan.processes.emplace_back();
    for (const KeptParts& run : runs) run.add_rest_to(folds);
    for (const OffsetRange& fold : folds) plan.size_of_rest -= fold.size();
  }
  return plan;
}

}  // namespace mlog
