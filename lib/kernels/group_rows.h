// Which group a buffer is in, and each group's sums. Every buffer passes through here, so it is all inline.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "attribution/attribution.h"
#include "base/text.h"
#include "base/variant.h"
#include "kernels/entries.h"
#include "kernels/kernels.h"
#include "tf/dtype.h"
#include "tf/kernels.h"

namespace mlog {

constexpr std::string_view kNoLayerGroup = "(no layer)";

// What decides a buffer's group, as a number, so that the group's name is worked out only once for each.
inline uint32_t member_of(const Buffer& buffer, Role role, GroupBy by) {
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

inline std::string group_name(const Buffer& buffer, Role role, Grouping grouping, const Names& names) {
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
    LastRow& last =
        at_or_add(last_rows_, KernelId{(buffer.kernel.index + kPlacesApart * buffer.place.index) % kMostLastRows});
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

  // Each run and each process begins anew, and must not pay for all the others' kernels.
  static constexpr uint32_t kMostLastRows = 4096;
  // An eager op is one kernel in many places.
  static constexpr uint32_t kPlacesApart = 61;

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
    const auto [known, added] = row_by_member_[buffer.place.index].try_emplace(key);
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
  IntegerMap<uint32_t, IntegerMap<uint64_t, size_t>> row_by_member_;  // By place.
  std::vector<LastRow> last_rows_;                                    // By kernel and place.
  IntegerMap<Fingerprint, size_t> row_by_group_;
};

}  // namespace mlog
