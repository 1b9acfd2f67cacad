// Whether one group of buffers grows, taken by itself. No one figure shows every leak, so a group is measured by its
// bytes, by its number of buffers, and by the buffers that are stuck in it. docs/verdicts.md gives the rules in words.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "leaks/trend.h"
#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

using Buffers = std::vector<const Buffer*>;

Bytes total_bytes(std::span<const Buffer* const> buffers);
Bytes total_requested(std::span<const Buffer* const> buffers);
// By spans, since a list that is let go frees its items in any order.
bool is_freed_sooner(const Buffer& buffer, const Buffer& other);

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

// Measures a run in its steps or, where it has none to go by, in stretches of its allocations. Or it measures one loop
// in its own iterations. The leak rules are the same for all, and call each a step.
class RunClock {
 public:
  explicit RunClock(const Steps& steps);
  // The loop must have enough iterations for a verdict, each with a span.
  RunClock(const Steps& steps, PhaseIndex loop);

  bool can_judge() const { return basis_ != Basis::kNone; }
  bool counts_steps() const { return basis_ == Basis::kSteps; }
  // kNoPhase for the whole run.
  PhaseIndex loop() const { return loop_; }
  // Whether it is for this clock to judge the buffer.
  bool covers(const Buffer& buffer) const;
  // Where the last step begins. Nothing if there is none.
  std::optional<SpanIndex> last_step() const;
  void note_failure(SpanIndex span) { failure_ = span; }
  // Only if enough steps for a verdict came before it, and more followed.
  std::optional<int64_t> step_of_failure() const;
  int64_t size() const;
  Time start_of(int64_t step) const;
  // The number that a person knows it by. Only a step of the run has one.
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
  void add_start(SpanIndex span, uint32_t count);
  size_t position_of(int64_t step) const;
  int64_t count_at(size_t position) const { return ordinals_[position + 1] - ordinals_[position]; }
  TimeWindow time_at(size_t position) const;
  // By a span's unmerged number.
  int64_t first_step_from(SpanIndex unmerged) const;

  const Steps& steps_;
  Basis basis_;
  PhaseIndex loop_ = kNoPhase;
  std::optional<SpanIndex> failure_;
  std::vector<SpanIndex> starts_;
  // The steps before each of those, and then all. In a folded recording, one may stand for a run of steps.
  std::vector<int64_t> ordinals_{0};
};

// One for each loop that is judged in its own unit, those that give steps first. If the steps are judged all together,
// the whole run's stands for those.
std::vector<RunClock> clocks_of(const Steps& steps);

// A buffer is stuck if it has outlived all that its group ever freed. A cache, a queue or an input pipeline has none,
// so stuck buffers show a leak through any noise.
struct StuckBuffers {
  Buffers buffers;
  int64_t steps = 0;  // Only those that arrive before this step are old enough to count.
};

// `stuck_before` is the clock's, for the group that the buffers share.
StuckBuffers stuck_among(Buffers buffers, int64_t stuck_before, const RunClock& clock);
// Those that arrived while the number in `levels` was still rising. A later one only took another's place.
Buffers added_while_filling(Buffers buffers, const Levels& levels, const RunClock& clock);

// A site that leaks may also make the job's state, such as its weights, which each step replaces. That is what the pile
// has beyond the usual additions of the steps before `stuck_before`, and what later steps add and free sooner.
Buffers state_among(const Buffers& pile, int64_t stuck_before, const RunClock& clock);

// The three ways of looking at a group.
enum class Measure : uint8_t {
  kStuckBytes,
  kBytes,
  kBuffers,  // Their number, which is steady where their sizes are not.
};

struct Growth {
  Climb climb;
  Measure measure = Measure::kBytes;
  bool is_sure = false;       // Otherwise it has risen, but there is doubt that it goes on.
  bool gains_buffers = true;  // Otherwise its buffers get larger.
  int64_t steps = 0;          // That the climb was sought in: fewer than the run's, if the pile is released after them.
  Series bytes{};
  bool ends_at_failure = false;  // That is why it has fewer steps.
};

// By whichever measure is surest. Nothing if the group is level.
std::optional<Growth> find_growth(const Levels& levels, const StuckBuffers& stuck, const RunClock& clock);
// By the stuck buffers alone.
std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock);

// Whether a rise that is not sure is only that of a cache: the pile has stopped gaining buffers, and new ones go on
// taking the place of old ones.
bool is_filled_cache(const Growth& growth, const Buffers& pile, const Levels& levels, const RunClock& clock);

}  // namespace mlog
