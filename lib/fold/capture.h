// The second pass of a folding: a replay that is asked for its state at the edges of each planned fold.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "base/containers.h"
#include "fold/plan.h"
#include "kernels/group_peaks.h"
#include "replay/events/trace_merger.h"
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
  // Past `most` kinds, new ones lose their shapes and sizes. A job whose shapes vary may make any number. Without
  // `spans`, the parts of the run are not kept apart.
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

// Gathers what a fold has beside the replay's own state: the facts, the buffers that end in it, and the groups' peaks.
class FoldRecorder final : public BufferObserver {
 public:
  explicit FoldRecorder(const Names& names) : peaks_(names) {}

  // For the replay, from its start on.
  std::vector<BufferObserver*> observers() { return {this, &peaks_}; }
  void begin(Fold& fold, RunReplay& run, std::span<const SpanOutline> spans);
  static void add(const PlacedFact& placed, Fold& fold);
  void end(Fold& fold, RunReplay& run, const TracedBuffers& traced);

 private:
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_untracked(const Buffer& buffer) override { count_ended(buffer, 0); }
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override;
  void on_folded_total(const FoldedTotal& total) override;
  void count_ended(const Buffer& buffer, Bytes temporary);

  GroupPeaks peaks_;
  Time start_ = 0;
  std::optional<TotalsByKind> totals_;  // While a fold is open.
  IntegerMap<Time, Buffer> earlier_;    // That were live at the start and have ended, by birth.
};

struct CapturedFold {
  const RunOutline* run;
  Fold fold{};
};

// For each process, a fold for each of its planned ranges.
std::vector<std::vector<CapturedFold>> capture_folds(Log& log, const Outline& outline, const FoldPlan& plan);

}  // namespace mlog
