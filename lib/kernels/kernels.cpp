#include "kernels/kernels.h"

#include <algorithm>
#include <array>
#include <list>
#include <map>
#include <set>
#include <utility>

#include "attribution/attribution.h"
#include "base/text.h"
#include "base/variant.h"
#include "tf/dtype.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

constexpr std::string_view kNoLayerGroup = "(no layer)";

// What decides a buffer's group, as a number, so that the group's name is worked out only once for each.
uint32_t member_of(const Buffer& buffer, Role role, GroupBy by) {
  switch (by) {
    case GroupBy::kKernel:
    case GroupBy::kScope:
      return buffer.kernel.index;
    case GroupBy::kDtype:
      return static_cast<uint32_t>(buffer.dtype.number);
    case GroupBy::kShape:
      return buffer.shape.index;
    case GroupBy::kLayer:
    case GroupBy::kLine:
      return 0;
    case GroupBy::kRole:
      return static_cast<uint32_t>(role);
  }
  unreachable();
}

std::string group_name(const Buffer& buffer, Role role, Grouping grouping, const Names& names) {
  constexpr const char* kUnknownGroup = "(unknown)";
  switch (grouping.by) {
    case GroupBy::kKernel:
      return names[buffer.kernel];
    case GroupBy::kScope:
      return std::string(scope_of(names[buffer.kernel], grouping.depth));
    case GroupBy::kDtype:
      return dtype_name(buffer.dtype).value_or(kUnknownGroup);
    case GroupBy::kShape:
      if (const auto shape = names[buffer.shape]) return in_brackets(*shape);
      return kUnknownGroup;
    case GroupBy::kLayer:
      if (names[buffer.place].layer.empty()) return std::string(kNoLayerGroup);
      return names[buffer.place].layer;
    case GroupBy::kLine:
      if (names[buffer.place].source.empty()) return kUnknownGroup;
      return names[buffer.place].source;
    case GroupBy::kRole:
      return role_name(role);
  }
  unreachable();
}

// What an event does to the row of a buffer.
struct Entry {
  int count = 0;  // 1 counts the buffer in, and -1 takes it out again.
  int level = 0;  // 1 adds its bytes to what is live, and -1 takes them off.
  bool is_temporary = false;
  Time time = 0;
};

// Turns a replay's events into entries. XLA's block counts as its parts.
class EntryMaker : public BufferObserver {
 public:
  EntryMaker(const Names& names, std::optional<Pattern> kernels) : names_(names), kernels_(std::move(kernels), names) {}

  void on_allocate(const Buffer& buffer, const Moment& moment) override {
    enter(buffer, block_by_size_of(buffer, names_), {1, 1, false, moment.time});
  }

  void on_free(const Buffer& buffer, const Moment& moment) override {
    const XlaBlock* block = block_of(buffer, names_);
    // Only its end has shown that it was a block.
    if (block != nullptr && block->shares_size) {
      enter(buffer, nullptr, {-1, -1, false, moment.time});
      enter(buffer, block, {1, 1, false, moment.time});
    }
    const bool is_temporary = buffer.owner >= moment.last_possible_step && buffer.origin != Origin::kInferred;
    enter(buffer, block, {0, -1, is_temporary, moment.time});
  }

  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override {
    enter(before, block_by_size_of(before, names_), {-1, -1, false, moment.time});
    on_allocate(after, moment);
  }

  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    enter(freed, block_by_size_of(freed, names_), {0, -1, false, moment.time});
    enter(survivor, block_by_size_of(survivor, names_), {0, 1, false, moment.time});
  }

  // The new name may bring the buffer into the filter, or take it out.
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) override {
    if (!kernels_.active() || kernels_.matches(buffer) == kernels_.matches(buffer.kernel, name)) return;
    Buffer renamed = buffer;
    renamed.later_name = name;
    on_amend(buffer, renamed, moment);
  }

  void on_untracked(const Buffer& buffer) override { enter(buffer, nullptr, {1}); }

  void on_folded_total(const FoldedTotal& total) override {
    const Buffer& example = total.example;
    const XlaBlock* block = block_of(example, names_);
    if (block == nullptr) {
      if (kernels_.matches(example)) post(total);
      return;
    }
    // Each of these has the example's size.
    const int64_t count = total.bytes / std::max<Bytes>(example.bytes, 1);
    const int64_t temporaries = total.temporary / std::max<Bytes>(example.bytes, 1);
    for (const Buffer& part : split_block(example, *block)) {
      if (kernels_.matches(part))
        post({part, count, count * part.bytes, count * part.requested, temporaries * part.bytes});
    }
  }

 protected:
  virtual void post(const Buffer& buffer, const Entry& entry) = 0;
  virtual void post(const FoldedTotal& total) = 0;
  const KernelFilter& kernels() const { return kernels_; }

  const Names& names_;

 private:
  void enter(const Buffer& buffer, const XlaBlock* block, const Entry& entry) {
    if (block != nullptr) return enter_parts(buffer, *block, entry);
    if (kernels_.matches(buffer)) post(buffer, entry);
  }

  [[gnu::noinline]] void enter_parts(const Buffer& buffer, const XlaBlock& block, const Entry& entry) {
    for (const Buffer& part : split_block(buffer, block)) {
      if (kernels_.matches(part)) post(part, entry);
    }
  }

  KernelFilter kernels_;
};

constexpr std::array kWithFoldedPeaks{GroupBy::kKernel, GroupBy::kScope, GroupBy::kDtype, GroupBy::kLayer,
                                      GroupBy::kLine};

// The rows of one grouping.
class GroupRows {
 public:
  // `steps` limits what is counted; null means the whole run.
  GroupRows(const Names& names, Grouping grouping, const Selection* steps)
      : names_(&names), grouping_(grouping), steps_(steps) {}

  std::vector<KernelRow>& all() { return rows_; }
  const std::vector<KernelRow>& all() const { return rows_; }
  const Grouping& grouping() const { return grouping_; }
  bool is_of_whole_run() const { return steps_ == nullptr; }
  void clear() { *this = {*names_, grouping_, steps_}; }

  KernelRow& row_of(const Buffer& buffer, Role role) {
    const uint64_t key = pair_key(buffer.allocator.index, member_of(buffer, role, grouping_.by));
    LastRow& last = at_or_add(last_rows_, buffer.kernel);
    if (last.key != key || last.place != buffer.place) last = {key, buffer.place, look_up_row(buffer, role, key)};
    return rows_[last.row];
  }

  void count(KernelRow& row, const Buffer& buffer, const Entry& entry) const {
    add(row, buffer,
        {entry.count, entry.count * buffer.bytes, entry.count * buffer.requested,
         entry.is_temporary ? buffer.bytes : 0});
  }

  void count(const FoldedTotal& total, Role role) {
    add(row_of(total.example, role), total.example, {total.count, total.bytes, total.requested, total.temporary});
  }

  std::vector<KernelRow> finish(const Session& session, bool folds_have_peaks) {
    const Selection& selection = session.selection();
    steps_ = &selection;
    for (const AllocatorId allocator : selection.allocators()) count_peak(session, allocator);
    std::vector<bool> shown(session.run().accounts.all.size());
    for (const AllocatorId allocator : selection.allocators()) shown[allocator.index] = true;
    std::erase_if(rows_, [&](const KernelRow& row) {
      const bool holds_memory_in_steps = selection.limits_steps() && row.peak != 0;
      const bool idle = row.allocations == 0 && row.at_peak == 0 && row.inferred == 0 && !holds_memory_in_steps;
      return idle || !shown[row.allocator.index];
    });
    // A row may hold more at the peak than it was seen to, as a layer does with its variables.
    for (KernelRow& row : rows_) row.peak = std::max(row.peak, row.at_peak);
    const bool has_peaks = folds_have_peaks || selection.has_every_event();
    for (KernelRow& row : rows_) row.has_peak = has_peaks;
    std::ranges::sort(rows_, {}, [&](const KernelRow& row) {
      const bool is_remainder = grouping_.by == GroupBy::kLayer && row.name == kNoLayerGroup;
      return std::tuple(is_remainder, -row.allocated, -row.peak, std::string_view(row.name),
                        std::string_view((*names_)[row.allocator]), row.source, row.layer);
    });
    return std::move(rows_);
  }

 private:
  // A kernel's buffers nearly always go to the row of its last one. Without this, `summary` takes 3% longer.
  struct LastRow {
    uint64_t key = UINT64_MAX;
    PlaceId place{};
    size_t row = 0;
  };

  struct Sums {
    int64_t count;
    Bytes bytes;
    Bytes requested;
    Bytes temporary;
  };

  // For buffers that are like this one.
  void add(KernelRow& row, const Buffer& buffer, const Sums& sums) const {
    if (steps_ != nullptr && !steps_->has_span(buffer.owner)) return;
    row.temporary += sums.temporary;
    if (buffer.origin == Origin::kInferred) {
      row.inferred += sums.bytes;
      return;
    }
    row.allocations += sums.count;
    if (buffer.origin == Origin::kRestOfBlock) {
      if (sums.count != 0) row.has_rest_of_block = true;
    } else if (buffer.is_in_block()) {
      row.block_parts += sums.count;
    }
    row.allocated += sums.bytes;
    row.requested += sums.requested;
  }

  [[gnu::noinline]] size_t look_up_row(const Buffer& buffer, Role role, uint64_t key) {
    const auto [known, added] = at_or_add(row_by_member_, buffer.place).try_emplace(key);
    if (added) known.value() = join_group(buffer, role);
    return known->second;
  }

  size_t join_group(const Buffer& buffer, Role role) {
    const Place& place = (*names_)[buffer.place];
    std::string name = group_name(buffer, role, grouping_, *names_);
    // An eager op's kernel is only its type, which many lines share.
    const uint32_t own_place = grouping_.by == GroupBy::kKernel ? buffer.place.index : 0;
    const Fingerprint key = fingerprint_of(name) ^ IntegerHash()(pair_key(buffer.allocator.index, own_place));
    const auto [group, added] = row_by_group_.try_emplace(key, rows_.size());
    if (added) rows_.push_back({std::move(name), buffer.allocator, place.source, place.layer});
    KernelRow& row = rows_[group->second];
    if (row.source != place.source) row.source = {};
    if (row.layer != place.layer) row.layer = {};
    return group->second;
  }

  void count_peak(const Session& session, AllocatorId allocator) {
    const bool by_role = grouping_.by == GroupBy::kRole;
    Bytes padding = 0;
    for (const Piece& piece : peak_composition_of(session, allocator).pieces) {
      if (!session.selection().has_kernel_of(*piece.buffer)) continue;
      if (piece.variable != nullptr) move_to_variable(piece);
      const Bytes counted = by_role ? piece.bytes_without_padding() : piece.buffer->bytes;
      row_of(*piece.buffer, piece.role).at_peak += counted;
      padding += piece.buffer->bytes - counted;
    }
    if (padding > 0) row_of({.allocator = allocator}, Role::kPadding).at_peak = padding;
  }

  // The buffer was counted where it was made, since nothing yet showed that it holds a variable.
  void move_to_variable(const Piece& piece) {
    Buffer as_logged = *piece.buffer;
    as_logged.place = piece.made_at;
    count(row_of(*piece.buffer, piece.role), *piece.buffer, {1});
    KernelRow& maker = row_of(as_logged, piece.role);
    count(maker, as_logged, {-1});
    if (!steps_->limits_steps()) maker.peak = std::min(maker.peak, maker.allocated + maker.inferred);
  }

  const Names* names_;
  Grouping grouping_;
  const Selection* steps_;
  std::vector<KernelRow> rows_;
  // By place, and then by allocator and member.
  std::vector<IntegerMap<uint64_t, size_t>> row_by_member_;
  std::vector<LastRow> last_rows_;  // By kernel.
  IntegerMap<Fingerprint, size_t> row_by_group_;
};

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
    const auto [by, depth] = rows_.grouping();
    return rows_.is_of_whole_run() && !kernels().active() && depth == 1 && std::ranges::count(kWithFoldedPeaks, by) > 0;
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

class PeaksOfGroups final : public EntryMaker {
 public:
  explicit PeaksOfGroups(const Names& names) : EntryMaker(names, std::nullopt) { on_next_run(); }

  void on_next_run() override {
    groupings_.clear();
    for (const GroupBy by : kWithFoldedPeaks) groupings_.push_back({{names_, {by}, nullptr}});
  }

  void on_folded_peak(const GroupPeak& peak) override {
    for (Groups& groups : groupings_) {
      if (groups.rows.grouping().by == peak.by) groups.row_of(peak.member).peak = peak.bytes;
    }
  }

  std::vector<GroupPeak> so_far() const {
    std::vector<GroupPeak> peaks;
    for (const auto& [rows, members] : groupings_) {
      for (size_t i = 0; i < members.size(); ++i) peaks.push_back({rows.grouping().by, members[i], rows.all()[i].peak});
    }
    return peaks;
  }

 private:
  struct Groups {
    GroupRows rows;
    std::vector<Buffer> members{};  // One of each row.

    KernelRow& row_of(const Buffer& buffer) {
      KernelRow& row = rows.row_of(buffer, Role::kOther);
      if (members.size() < rows.all().size()) members.push_back(buffer);
      return row;
    }
  };

  void post(const FoldedTotal& /*total*/) override {}

  void post(const Buffer& buffer, const Entry& entry) override {
    for (Groups& groups : groupings_) {
      KernelRow& row = groups.row_of(buffer);
      row.live += entry.level * buffer.bytes;
      row.peak = std::max(row.peak, row.live);
    }
  }

  std::vector<Groups> groupings_;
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
  question.observer = [grouping, kernels = filters.kernel](const Names& names, const Selection* steps) {
    return std::make_unique<GroupTotals>(names, grouping, kernels, steps);
  };
  return question;
}

GroupPeaks::GroupPeaks(const Names& names) : observer_(std::make_unique<PeaksOfGroups>(names)) {}

std::vector<GroupPeak> GroupPeaks::so_far() const { return static_cast<const PeaksOfGroups&>(*observer_).so_far(); }

const SharedRows<KernelRow>& totals_of(const Session& session) { return session.once<finish_totals>(); }

}  // namespace mlog
