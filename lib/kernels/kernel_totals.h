#pragma once

#include <span>
#include <string>
#include <vector>

#include "attribution/attribution.h"
#include "model/buffer.h"
#include "session/selection.h"

namespace mlog {

enum class GroupBy : uint8_t { kKernel, kScope, kDtype, kShape, kLayer, kLine, kRole };

struct Grouping {
  GroupBy by = GroupBy::kKernel;
  size_t depth = 1;                // Of scopes.
  const RoleLog* roles = nullptr;  // For kRole.

  // Whether a buffer's group at the peak depends on the variable that it holds.
  bool needs_compositions() const { return by == GroupBy::kLayer || by == GroupBy::kLine || by == GroupBy::kRole; }
};

struct KernelRow {
  std::string name;
  AllocatorId allocator{};
  // What all its buffers have in common. The views are into the names.
  std::string_view source{};
  std::string_view layer{};
  int64_t allocations = 0;
  int64_t block_parts = 0;  // Those of the allocations that are in XLA's block, and not the allocator's.
  bool has_rest_of_block = false;
  Bytes allocated = 0;
  Bytes requested = 0;
  Bytes temporary = 0;  // Freed before another step or call began.
  Bytes inferred = 0;
  Bytes live = 0;
  Bytes peak = 0;
  Bytes at_peak = 0;
};

// Sums buffers by kernel, scope, dtype, shape, layer, line or role as they come and go.
class KernelTotals final : public BufferObserver {
 public:
  // `steps` must come from an earlier pass over the log; null means the whole run.
  KernelTotals(const Names& names, Grouping grouping, std::optional<Pattern> kernels, const Selection* steps);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override;
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) override;
  void on_untracked(const Buffer& buffer) override;
  void on_next_run() override;

  const Grouping& grouping() const { return grouping_; }

  // Most allocated first. What is in no layer comes last, as a remainder does.
  std::vector<KernelRow> finish(const Accounts& accounts, std::span<const Buffer> buffers, const Selection& selection);
  // The same, for a grouping that needs the compositions of the peaks.
  std::vector<KernelRow> finish(const Accounts& accounts, std::span<const Composition> peaks,
                                const Selection& selection);

 private:
  // A kernel's buffers nearly always go to the row of its last one.
  struct LastRow {
    uint64_t key = UINT64_MAX;
    PlaceId place{};
    size_t row = 0;
  };

  template <typename Change>
  void change_rows(const Buffer& buffer, const XlaBlock* block, Change change);
  template <typename Change>
  void change_rows_of_parts(const Buffer& buffer, const XlaBlock& block, Change change);
  // With a sign of -1, it takes the buffer out again.
  void enter(const Buffer& buffer, const XlaBlock* block, int sign, Time now);
  KernelRow* row_of(const Buffer& buffer);
  size_t look_up_row(const Buffer& buffer, uint64_t key);
  size_t join_group(const Buffer& buffer);
  size_t find_group(AllocatorId allocator, std::string name, const std::string& identity, const Place& place);
  uint32_t member_of(const Buffer& buffer) const;
  std::string group_name(const Buffer& buffer) const;
  void count(KernelRow& row, const Buffer& buffer, int sign) const;
  void change_level(KernelRow& row, Bytes change, Time now);
  void open_window();
  void count_at_peak(const Composition& composition);
  std::vector<KernelRow> take_rows(const Accounts& accounts, const Selection& selection);
  bool in_steps(const Buffer& buffer) const { return steps_ == nullptr || steps_->has_span(buffer.owner); }

  const Names& names_;
  Grouping grouping_;
  KernelFilter kernels_;
  const Selection* steps_;
  TimeWindow window_;
  bool window_open_ = false;
  std::vector<KernelRow> rows_;
  // By place, and then by allocator and kernel, dtype or shape.
  std::vector<IntegerMap<uint64_t, size_t>> row_by_member_;
  std::vector<LastRow> last_rows_;  // By kernel.
  StringTable group_names_;
  IntegerMap<uint64_t, size_t> row_by_group_;
};

}  // namespace mlog
