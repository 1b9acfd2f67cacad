// Follows the most that each group has held, for a fold to keep. That cannot be told from its totals.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "kernels/entries.h"
#include "kernels/group_rows.h"

namespace mlog {

constexpr std::array kWithFoldedPeaks{GroupBy::kKernel, GroupBy::kScope, GroupBy::kDtype, GroupBy::kLayer,
                                      GroupBy::kLine};

inline bool has_folded_peaks(Grouping grouping) {
  return grouping.depth == 1 && std::ranges::count(kWithFoldedPeaks, grouping.by) > 0;
}

class GroupPeaks final : public EntryMaker {
 public:
  explicit GroupPeaks(const Names& names) : EntryMaker(names, std::nullopt) { on_next_run(); }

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

}  // namespace mlog
