#pragma once

#include <span>
#include <vector>

#include "analyze/series.h"
#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

using Buffers = std::vector<const Buffer*>;

// What some buffers add up to as each step begins.
struct Levels {
  Series requested;  // Padding comes and goes with the state of the pool, so this is what decides a verdict.
  Series held;
  Series buffers;
  bool thinned = false;  // Several steps' changes show as one.
};

// Gathers the changes that some Levels are the sum of.
class LevelChanges {
 public:
  void add(int64_t step, const LevelPoint& from, const LevelPoint& to);
  void note_thinned() { thinned_ = true; }
  Levels sum();

 private:
  std::vector<Series::Point> requested_;
  std::vector<Series::Point> held_;
  std::vector<Series::Point> buffers_;
  bool thinned_ = false;
};

// Measures a run in its steps or, where it has none to go by, in stretches of its allocations. The leak rules are the
// same for both, and call either a step.
class RunClock {
 public:
  explicit RunClock(const Steps& steps) : steps_(steps), basis_(steps.basis()) {}

  bool can_judge() const { return basis_ != Basis::kNone; }
  bool counts_steps() const { return basis_ == Basis::kSteps; }
  int64_t size() const;
  Time start_of(int64_t step) const;
  // The number that a person knows it by. A stretch has none.
  std::optional<int64_t> number_of(int64_t step) const;

  void add_changes(const Histories& histories, LevelChanges& changes) const;
  Levels levels_of(const Histories& histories) const;
  // The first step that begins with this buffer live.
  int64_t arrival_of(const Buffer& buffer) const;
  // The requested bytes of those of the buffers that have arrived.
  Series arrivals_of(std::span<const Buffer* const> buffers) const;
  // A buffer that arrives before this step, and stays, has far outlived all that were freed in this history.
  int64_t stuck_before(const Histories& histories) const;

 private:
  const History& history_in(const Histories& histories) const;
  int64_t first_step_from(SpanIndex span) const;

  const Steps& steps_;
  Basis basis_;
};

}  // namespace mlog
