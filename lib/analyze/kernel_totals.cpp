#include "analyze/kernel_totals.h"

#include <algorithm>

namespace mlog {

std::string_view scope_of(std::string_view kernel, size_t depth) {
  size_t end = 0;
  for (size_t parts = 0; parts < depth && end != std::string_view::npos; ++parts) end = kernel.find('/', end + 1);
  return kernel.substr(0, end);
}

std::string format_shape(std::span<const int64_t> dimensions) {
  std::string text = "[";
  for (const int64_t size : dimensions) text.append(text.size() > 1 ? ", " : "").append(std::to_string(size));
  return text + "]";
}

KernelTotals::KernelTotals(const Names& names, Grouping grouping, std::optional<Pattern> kernels,
                           const Selection* steps)
    : names_(names),
      grouping_(grouping),
      kernels_(std::move(kernels), names),
      steps_(steps),
      window_(steps != nullptr ? steps->window() : TimeWindow{}) {}

void KernelTotals::on_allocate(const Buffer& buffer, const Moment& moment) {
  KernelRow* row = row_of(buffer);
  if (row == nullptr) return;
  count(*row, buffer, 1);
  change_level(*row, buffer.bytes, moment.time);
}

void KernelTotals::on_free(const Buffer& buffer, const Moment& moment) {
  KernelRow* row = row_of(buffer);
  if (row == nullptr) return;
  if (buffer.owner >= moment.last_possible_step && buffer.origin != Origin::kInferred && in_steps(buffer)) {
    row->temporary += buffer.bytes;
  }
  change_level(*row, -buffer.bytes, moment.time);
}

void KernelTotals::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  if (KernelRow* row = row_of(before)) {
    count(*row, before, -1);
    change_level(*row, -before.bytes, moment.time);
  }
  on_allocate(after, moment);
}

void KernelTotals::on_untracked(const Buffer& buffer) {
  if (KernelRow* row = row_of(buffer)) count(*row, buffer, 1);
}

void KernelTotals::on_next_run() {
  rows_.clear();
  row_by_member_ = {};
  row_by_group_ = {};
  window_open_ = false;
}

KernelRow* KernelTotals::row_of(const Buffer& buffer) {
  if (!kernels_.matches(buffer.kernel)) return nullptr;
  uint32_t member = index(buffer.kernel);
  if (grouping_.by == GroupBy::kDtype) member = index(buffer.dtype);
  if (grouping_.by == GroupBy::kShape) member = index(buffer.shape);
  const uint64_t key = pair_key(index(buffer.allocator), member);
  if (const auto known = row_by_member_.find(key); known != row_by_member_.end()) return &rows_[known->second];

  std::string name = group_name(buffer);
  const auto [group, added] =
      row_by_group_.try_emplace(pair_key(index(buffer.allocator), group_names_.intern(name)), rows_.size());
  if (added) rows_.push_back({std::move(name), buffer.allocator});
  return &rows_[row_by_member_[key] = group->second];
}

std::string KernelTotals::group_name(const Buffer& buffer) const {
  constexpr std::string_view kUnknown = "(unknown)";
  if (grouping_.by == GroupBy::kScope) return std::string(scope_of(names_[buffer.kernel], grouping_.depth));
  if (grouping_.by == GroupBy::kDtype) return dtype_name(buffer.dtype).value_or(std::string(kUnknown));
  if (grouping_.by == GroupBy::kKernel) return names_[buffer.kernel];
  const std::optional<std::vector<int64_t>> shape = names_[buffer.shape];
  return shape ? format_shape(*shape) : std::string(kUnknown);
}

void KernelTotals::count(KernelRow& row, const Buffer& buffer, int sign) const {
  if (!in_steps(buffer)) return;
  if (buffer.origin == Origin::kInferred) {
    row.inferred += sign * buffer.bytes;
    return;
  }
  row.allocations += sign;
  row.allocated += sign * buffer.bytes;
  row.requested += sign * buffer.requested;
}

void KernelTotals::change_level(KernelRow& row, Bytes change, Time now) {
  if (now >= window_.first) open_window();
  row.live += change;
  if (window_.contains(now)) row.peak = std::max(row.peak, row.live);
}

void KernelTotals::open_window() {
  if (std::exchange(window_open_, true)) return;
  for (KernelRow& row : rows_) row.peak = row.live;
}

std::vector<KernelRow> KernelTotals::finish(const Run& run, const Selection& selection) {
  open_window();
  for (const Buffer& buffer : run.buffers) {
    if (!buffer.live_at(run.account(buffer.allocator).peak_time)) continue;
    if (KernelRow* row = row_of(buffer)) row->at_peak += buffer.bytes;
  }
  std::vector<bool> shown(run.accounts.size());
  for (const AllocatorId allocator : selection.allocators()) shown[index(allocator)] = true;
  std::vector<KernelRow> rows = std::move(rows_);
  std::erase_if(rows, [&](const KernelRow& row) {
    const bool idle =
        row.allocations == 0 && row.at_peak == 0 && row.inferred == 0 && (steps_ == nullptr || row.peak == 0);
    return idle || !shown[index(row.allocator)];
  });
  std::ranges::sort(rows, {}, [&](const KernelRow& row) {
    return std::tuple(-row.allocated, -row.peak, std::string_view(row.name), std::string_view(names_[row.allocator]));
  });
  return rows;
}

}  // namespace mlog
