// The second pass of a folding: a replay that is asked for its state at the edges of each planned fold.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/containers.h"
#include "fold/plan.h"
#include "replay/fold/fold.h"

namespace mlog {

// What makes buffers alike: all but their lives, ids, addresses and padding.
inline auto kind_of(const Buffer& buffer) {
  return std::tuple(buffer.allocator, buffer.kernel, buffer.place, buffer.later_name, buffer.shape, buffer.requested,
                    buffer.block, buffer.dtype.number, buffer.callers.index, buffer.origin, buffer.phase, buffer.reach,
                    buffer.special_step_id);
}

// Sums like buffers.
class TotalsByKind {
 public:
  // Past `most` kinds, new ones lose their shapes and sizes. A job whose shapes vary may make any number.
  TotalsByKind(std::span<const SpanOutline> spans, size_t most) : spans_(spans), most_(most) {}

  void add(const FoldedTotal& total);
  std::vector<FoldedTotal> take() && { return std::move(totals_); }

 private:
  Fingerprint key_of(const FoldedTotal& total, bool with_size) const;

  std::span<const SpanOutline> spans_;
  size_t most_;
  std::vector<FoldedTotal> totals_;
  IntegerMap<Fingerprint, size_t> positions_;
};

struct CapturedFold {
  const RunOutline* run;
  Fold fold{};
};

// For each process, a fold for each of its planned ranges.
std::vector<std::vector<CapturedFold>> capture_folds(Log& log, const Outline& outline, const FoldPlan& plan);

}  // namespace mlog
