#include "kernels/kernels.h"

#include <algorithm>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "attribution/attribution.h"
#include "kernels/entries.h"
#include "kernels/group_peaks.h"
#include "kernels/group_rows.h"

namespace mlog {
namespace {

// For the groupings that a buffer's own record decides. It follows the pass that finds the peaks.
class GroupTotals final : public EntryMaker {
 public:
  GroupTotals(const Names& names, Grouping grouping, std::optional<Pattern> kernels, const Selection* steps)
      : EntryMaker(names, std::move(kernels)), rows_(names, grouping, steps) {
    if (steps != nullptr) windows_ = steps->windows();
  }

  void on_next_run() override {
    rows_.clear();
    opened_ = 0;
  }

  std::vector<KernelRow> finish(const Session& session) {
    while (opened_ < windows_.size()) open_window();
    return rows_.finish(session, folds_have_peaks());
  }

  void on_folded_peak(const GroupPeak& peak) override {
    if (folds_have_peaks() && peak.by == rows_.grouping().by) rows_.row_of(peak.member, Role::kOther).peak = peak.bytes;
  }

 private:
  bool folds_have_peaks() const {
    return rows_.is_of_whole_run() && !kernels().active() && has_folded_peaks(rows_.grouping());
  }

  void post(const FoldedTotal& total) override { rows_.count(total, Role::kOther); }

  // Each buffer passes twice. This and the two `noinline`s are worth 1% of `summary`.
  [[gnu::flatten]] void post(const Buffer& buffer, const Entry& entry) override {
    KernelRow& row = rows_.row_of(buffer, Role::kOther);
    rows_.count(row, buffer, entry);
    if (entry.level == 0) return;
    while (opened_ < windows_.size() && entry.time >= windows_[opened_].first) open_window();
    row.live += entry.level * buffer.bytes;
    if (opened_ > 0 && windows_[opened_ - 1].contains(entry.time)) row.peak = std::max(row.peak, row.live);
  }

  void open_window() {
    ++opened_;
    for (KernelRow& row : rows_.all()) row.peak = std::max(row.peak, row.live);
  }

  GroupRows rows_;
  TimeWindows windows_{TimeWindow{}};
  size_t opened_ = 0;
};

// Each role's highest level on one allocator, from changes whose roles become known only later. The changes between two
// that still wait are kept only as their sum and their highest point, so the memory is that of the waiting ones.
class RoleLevels {
 public:
  struct Stretch {
    Bytes change = 0;  // It begins the stretch, and waits for its role.
    BytesByRole sum{};
    std::optional<BytesByRole> highest{};  // Above the level at its beginning. Absent: it is all outside the window.
  };
  using Waiting = std::list<Stretch>::iterator;

  Waiting add(Bytes change, bool is_in_window) {
    stretches_.push_back({change});
    if (is_in_window) stretches_.back().highest.emplace();
    return std::prev(stretches_.end());
  }

  void settle(Waiting own, Role role) {
    Stretch& before = *std::prev(own);
    before.sum[role] += own->change;
    const bool is_first_in_window = own->highest && !before.highest;
    if (is_first_in_window) before.highest.emplace();
    for (const Role each : kRoles) {
      if (own->highest && before.highest) {
        const Bytes reached = before.sum[each] + (*own->highest)[each];
        if (is_first_in_window || reached > (*before.highest)[each]) (*before.highest)[each] = reached;
      }
      before.sum[each] += own->sum[each];
    }
    stretches_.erase(own);
  }

  // Once none waits.
  Bytes highest(Role role) const { return stretches_.front().highest.value_or(stretches_.front().sum)[role]; }

 private:
  std::list<Stretch> stretches_{1};
};

// A role depends on the run's steps and leaks, so this follows a second pass. It depends on how the buffer ends too:
// the entries of a buffer that the first pass did not keep wait until it is freed.
class RoleTotals final : public EntryMaker {
 public:
  explicit RoleTotals(const Session& session)
      : EntryMaker(session.names(), session.filters().kernel),
        judge_(role_judge_of(session)),
        rows_(session.names(), {GroupBy::kRole}, &session.selection()),
        selection_(session.selection()) {
    for (const Buffer& buffer : session.run().lifetimes.buffers) known_[buffer.born] = judge_.role_of(buffer);
    for (const Composition& peak : peak_compositions_of(session)) {
      for (const Piece& piece : peak.pieces) {
        if (piece.variable != nullptr) known_[piece.buffer->born] = piece.role;
      }
    }
  }

  void on_free(const Buffer& buffer, const Moment& moment) override {
    EntryMaker::on_free(buffer, moment);
    settle(buffer);
  }

  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    EntryMaker::on_wrong_guess(freed, survivor, moment);
    settle(freed);
  }

  void on_untracked(const Buffer& buffer) override {
    EntryMaker::on_untracked(buffer);
    settle(buffer);
  }

  std::vector<KernelRow> finish(const Session& session) {
    while (!waiting_.empty()) settle(Buffer(waiting_.begin()->second.buffer));
    for (KernelRow& row : rows_.all()) {
      const Role role = *std::ranges::find(kRoles, row.name, role_name);
      row.peak = levels_[row.allocator].highest(role);
    }
    return rows_.finish(session, false);
  }

 private:
  struct WaitingEntry {
    Buffer buffer;
    Entry entry;
    RoleLevels::Waiting change;
  };

  void post(const Buffer& buffer, const Entry& entry) override {
    RoleLevels& levels = levels_[buffer.allocator];
    // The level that the window begins with counts too.
    if (selection_.has_time(entry.time) && opened_.insert(buffer.allocator).second) {
      levels.settle(levels.add(0, true), Role::kOther);
    }
    const WaitingEntry own{buffer, entry, levels.add(entry.level * buffer.bytes, selection_.has_time(entry.time))};
    if (buffer.is_in_block()) return book(own, judge_.role_of(buffer));
    if (const auto known = known_.find(buffer.born); known != known_.end()) return book(own, known->second);
    waiting_.emplace(buffer.born, own);
  }

  void post(const FoldedTotal& total) override { rows_.count(total, judge_.role_of(total.example)); }

  void settle(const Buffer& ended) {
    const auto [first, last] = waiting_.equal_range(ended.born);
    for (auto own = first; own != last; ++own) book(own->second, judge_.role_of(ended));
    waiting_.erase(first, last);
  }

  void book(const WaitingEntry& own, Role role) {
    rows_.count(rows_.row_of(own.buffer, role), own.buffer, own.entry);
    levels_[own.buffer.allocator].settle(own.change, role);
  }

  const RoleJudge& judge_;
  GroupRows rows_;
  const Selection& selection_;
  IntegerMap<Time, Role> known_;  // By birth.
  std::multimap<Time, WaitingEntry> waiting_;
  std::map<AllocatorId, RoleLevels> levels_;
  std::set<AllocatorId> opened_;
};

SharedRows<KernelRow> finish_totals(const Session& session) {
  if (auto* totals = session.observer<GroupTotals>()) return share_rows(totals->finish(session));
  RoleTotals totals(session);
  session.replay_again({&totals});
  return share_rows(totals.finish(session));
}

}  // namespace

Question question_with_totals(const Filters& filters, Grouping grouping, Needs needs) {
  Question question{filters, needs};
  question.reads_again = grouping.by == GroupBy::kRole;
  if (question.reads_again) return question;
  question.observer_needs_events = !has_folded_peaks(grouping);
  question.observer = [grouping, kernels = filters.kernel](const Names& names, const Selection* steps) {
    return std::make_unique<GroupTotals>(names, grouping, kernels, steps);
  };
  return question;
}

const SharedRows<KernelRow>& totals_of(const Session& session) { return session.once<finish_totals>(); }

}  // namespace mlog
