#include "kernels/kernel_totals.h"

#include <algorithm>

#include "base/variant.h"
#include "base/text.h"
#include "tf/dtype.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

constexpr std::string_view kNoLayerGroup = "(no layer)";

}  // namespace

KernelTotals::KernelTotals(const Names& names, Grouping grouping, std::optional<Pattern> kernels,
                           const Selection* steps)
    : names_(names), grouping_(grouping), kernels_(std::move(kernels), names), steps_(steps) {
  if (steps != nullptr) window_ = steps->window();
}

// XLA's block counts as its parts.
template <typename Change>
void KernelTotals::change_rows(const Buffer& buffer, const XlaBlock* block, Change change) {
  if (block == nullptr) [[likely]] {
    if (KernelRow* row = row_of(buffer)) change(*row, buffer);
    return;
  }
  change_rows_of_parts(buffer, *block, change);
}

template <typename Change>
[[gnu::noinline]] void KernelTotals::change_rows_of_parts(const Buffer& buffer, const XlaBlock& block, Change change) {
  for (const Buffer& part : split_block(buffer, block)) {
    if (KernelRow* row = row_of(part)) change(*row, part);
  }
}

void KernelTotals::enter(const Buffer& buffer, const XlaBlock* block, int sign, Time now) {
  change_rows(buffer, block, [&](KernelRow& row, const Buffer& own) {
    count(row, own, sign);
    change_level(row, sign * own.bytes, now);
  });
}

[[gnu::flatten]] void KernelTotals::on_allocate(const Buffer& buffer, const Moment& moment) {
  enter(buffer, block_by_size_of(buffer, names_), 1, moment.time);
}

[[gnu::flatten]] void KernelTotals::on_free(const Buffer& buffer, const Moment& moment) {
  const XlaBlock* block = block_of(buffer, names_);
  // Only its end has shown that it was a block.
  if (block != nullptr && block->shares_size) {
    enter(buffer, nullptr, -1, moment.time);
    enter(buffer, block, 1, moment.time);
  }
  const bool is_temporary =
      buffer.owner >= moment.last_possible_step && buffer.origin != Origin::kInferred && in_steps(buffer);
  change_rows(buffer, block, [&](KernelRow& row, const Buffer& own) {
    if (is_temporary) row.temporary += own.bytes;
    change_level(row, -own.bytes, moment.time);
  });
}

void KernelTotals::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  enter(before, block_by_size_of(before, names_), -1, moment.time);
  on_allocate(after, moment);
}

void KernelTotals::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) {
  change_rows(freed, block_by_size_of(freed, names_),
              [&](KernelRow& row, const Buffer& own) { change_level(row, -own.bytes, moment.time); });
  change_rows(survivor, block_by_size_of(survivor, names_),
              [&](KernelRow& row, const Buffer& own) { change_level(row, own.bytes, moment.time); });
}

// The new name may bring the buffer into the filter, or take it out.
void KernelTotals::on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) {
  if (!kernels_.active() || kernels_.matches(buffer) == kernels_.matches(buffer.kernel, name)) return;
  Buffer renamed = buffer;
  renamed.later_name = name;
  on_amend(buffer, renamed, moment);
}

void KernelTotals::on_untracked(const Buffer& buffer) {
  if (KernelRow* row = row_of(buffer)) count(*row, buffer, 1);
}

void KernelTotals::on_next_run() {
  rows_.clear();
  row_by_member_.clear();
  last_rows_.clear();
  row_by_group_ = {};
  window_open_ = false;
}

KernelRow* KernelTotals::row_of(const Buffer& buffer) {
  if (!kernels_.matches(buffer)) return nullptr;
  const uint64_t key = pair_key(buffer.allocator.index, member_of(buffer));
  LastRow& last = at_or_add(last_rows_, buffer.kernel);
  if (last.key != key || last.place != buffer.place) last = {key, buffer.place, look_up_row(buffer, key)};
  return &rows_[last.row];
}

[[gnu::noinline]] size_t KernelTotals::look_up_row(const Buffer& buffer, uint64_t key) {
  const auto [known, added] = at_or_add(row_by_member_, buffer.place).try_emplace(key);
  if (added) known.value() = join_group(buffer);
  return known->second;
}

size_t KernelTotals::join_group(const Buffer& buffer) {
  const Place& place = names_[buffer.place];
  std::string name = group_name(buffer);
  std::string identity = name;
  // An eager op's kernel is only its type, which many lines share.
  if (grouping_.by == GroupBy::kKernel && !buffer.place.empty()) identity += '\n' + std::to_string(buffer.place.index);
  const size_t group = find_group(buffer.allocator, std::move(name), identity, place);
  KernelRow& row = rows_[group];
  if (row.source != place.source) row.source = {};
  if (row.layer != place.layer) row.layer = {};
  return group;
}

size_t KernelTotals::find_group(AllocatorId allocator, std::string name, const std::string& identity,
                                const Place& place) {
  const auto [group, added] =
      row_by_group_.try_emplace(pair_key(allocator.index, group_names_.intern(identity)), rows_.size());
  if (added) rows_.push_back({std::move(name), allocator, place.source, place.layer});
  return group->second;
}

// What decides a buffer's group, as a number, so that the group's name is worked out only once for each.
uint32_t KernelTotals::member_of(const Buffer& buffer) const {
  switch (grouping_.by) {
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
      return static_cast<uint32_t>(grouping_.roles->role_of(buffer));
  }
  unreachable();
}

std::string KernelTotals::group_name(const Buffer& buffer) const {
  constexpr const char* kUnknownGroup = "(unknown)";
  switch (grouping_.by) {
    case GroupBy::kKernel:
      return names_[buffer.kernel];
    case GroupBy::kScope:
      return std::string(scope_of(names_[buffer.kernel], grouping_.depth));
    case GroupBy::kDtype:
      return dtype_name(buffer.dtype).value_or(kUnknownGroup);
    case GroupBy::kShape:
      if (const auto shape = names_[buffer.shape]) return in_brackets(*shape);
      return kUnknownGroup;
    case GroupBy::kLayer:
      if (names_[buffer.place].layer.empty()) return std::string(kNoLayerGroup);
      return names_[buffer.place].layer;
    case GroupBy::kLine:
      if (names_[buffer.place].source.empty()) return kUnknownGroup;
      return names_[buffer.place].source;
    case GroupBy::kRole:
      return role_name(grouping_.roles->role_of(buffer));
  }
  unreachable();
}

void KernelTotals::count(KernelRow& row, const Buffer& buffer, int sign) const {
  if (!in_steps(buffer)) return;
  if (buffer.origin == Origin::kInferred) {
    row.inferred += sign * buffer.bytes;
    return;
  }
  row.allocations += sign;
  if (buffer.origin == Origin::kRestOfBlock) {
    row.has_rest_of_block = true;
  } else if (buffer.is_in_block()) {
    row.block_parts += sign;
  }
  row.allocated += sign * buffer.bytes;
  row.requested += sign * buffer.requested;
}

void KernelTotals::change_level(KernelRow& row, Bytes change, Time now) {
  if (now >= window_.first) open_window();
  row.live += change;
  if (window_.contains(now)) row.peak = std::max(row.peak, row.live);
}

void KernelTotals::open_window() {
  if (window_open_) return;
  window_open_ = true;
  for (KernelRow& row : rows_) row.peak = row.live;
}

std::vector<KernelRow> KernelTotals::finish(const Accounts& accounts, std::span<const Buffer> buffers,
                                            const Selection& selection) {
  for (const Buffer& buffer : buffers) {
    if (!buffer.live_at(accounts[buffer.allocator].peak.time)) continue;
    change_rows(buffer, block_of(buffer, names_), [](KernelRow& row, const Buffer& own) { row.at_peak += own.bytes; });
  }
  return take_rows(accounts, selection);
}

std::vector<KernelRow> KernelTotals::finish(const Accounts& accounts, std::span<const Composition> peaks,
                                            const Selection& selection) {
  for (const Composition& peak : peaks) count_at_peak(peak);
  return take_rows(accounts, selection);
}

void KernelTotals::count_at_peak(const Composition& composition) {
  Bytes padding = 0;
  for (const Piece& piece : composition.pieces) {
    Buffer buffer = *piece.buffer;
    buffer.place = piece.place();
    KernelRow* row = row_of(buffer);
    if (row == nullptr) continue;
    const Bytes counted = grouping_.by == GroupBy::kRole ? piece.bytes_without_padding() : buffer.bytes;
    row->at_peak += counted;
    padding += buffer.bytes - counted;
  }
  if (padding == 0) return;
  const std::string name = role_name(Role::kPadding);
  KernelRow& row = rows_[find_group(composition.allocator, name, name, names_[PlaceId{}])];
  row.at_peak = padding;
}

std::vector<KernelRow> KernelTotals::take_rows(const Accounts& accounts, const Selection& selection) {
  open_window();
  std::vector<bool> shown(accounts.all.size());
  for (const AllocatorId allocator : selection.allocators()) shown[allocator.index] = true;
  std::vector<KernelRow> rows = std::move(rows_);
  std::erase_if(rows, [&](const KernelRow& row) {
    const bool holds_memory_in_steps = steps_ != nullptr && row.peak != 0;
    const bool idle = row.allocations == 0 && row.at_peak == 0 && row.inferred == 0 && !holds_memory_in_steps;
    return idle || !shown[row.allocator.index];
  });
  // A row may hold more at the peak than it was seen to, as a layer does with its variables.
  for (KernelRow& row : rows) row.peak = std::max(row.peak, row.at_peak);
  std::ranges::sort(rows, {}, [&](const KernelRow& row) {
    const bool is_remainder = grouping_.by == GroupBy::kLayer && row.name == kNoLayerGroup;
    return std::tuple(is_remainder, -row.allocated, -row.peak, std::string_view(row.name),
                      std::string_view(names_[row.allocator]), row.source, row.layer);
  });
  return rows;
}

}  // namespace mlog
