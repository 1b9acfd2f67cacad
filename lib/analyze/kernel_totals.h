#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/selection.h"
#include "model/buffer_observer.h"

namespace mlog {

enum class GroupBy : uint8_t { kKernel, kScope, kDtype, kShape, kLayer, kLine };

struct Grouping {
  GroupBy by = GroupBy::kKernel;
  size_t depth = 1;  // Of scopes.
};

struct KernelRow {
  std::string name;
  AllocatorId allocator{};
  // What all its buffers have in common. The views are into the names.
  std::string_view source{};
  std::string_view layer{};
  int64_t allocations = 0;
  Bytes allocated = 0;
  Bytes requested = 0;
  Bytes temporary = 0;  // Freed before another step or call began.
  Bytes inferred = 0;
  Bytes live = 0;
  Bytes peak = 0;
  Bytes at_peak = 0;
};

// Sums buffers by kernel, scope, dtype, shape, layer or line as they come and go.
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

  // Most allocated first.
  std::vector<KernelRow> finish(const Accounts& accounts, std::span<const Buffer> buffers, const Selection& selection);

 private:
  KernelRow* row_of(const Buffer& buffer);
  size_t join_group(const Buffer& buffer);
  uint32_t member_of(const Buffer& buffer) const;
  std::string group_name(const Buffer& buffer) const;
  void count(KernelRow& row, const Buffer& buffer, int sign) const;
  void change_level(KernelRow& row, Bytes change, Time now);
  void open_window();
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
  StringTable group_names_;
  IntegerMap<uint64_t, size_t> row_by_group_;
};

}  // namespace mlog
