#include "analyze/growth.h"

namespace mlog {
namespace {

// A stretch is no step of the program, so a rhythm in stretches is chance.
std::optional<Climb> climb_on(const RunClock& clock, const Series& series, int64_t steps, int64_t allowed_pause = 0) {
  std::optional<Climb> climb = find_climb(series, steps, allowed_pause);
  if (climb && !clock.counts_steps()) climb->period.reset();
  return climb;
}

bool is_sure_climb(const std::optional<Climb>& climb, int64_t fewest_rises) {
  return climb && climb->goes_on && climb->is_clear && (climb->rises >= fewest_rises || climb->period);
}

// Buffers come and go here, and a queue can get longer three times by chance. So it takes many rises.
std::optional<Growth> sure_growth_within(const Levels& levels, const RunClock& clock, int64_t steps) {
  std::optional<Climb> climb = climb_on(clock, levels.requested, steps);
  const bool in_buffers = !is_sure_climb(climb, kManyRises);
  if (in_buffers) climb = climb_on(clock, levels.buffers, steps);
  if (!climb || !is_sure_climb(climb, kManyRises)) return std::nullopt;
  if (levels.thinned) climb->period.reset();
  return Growth{.climb = *climb, .is_sure = true, .in_buffers = in_buffers, .steps = steps, .bytes = levels.requested};
}

// A list that is local to the training function is let go before the evaluation.
std::optional<Growth> released_growth(const Levels& levels, const RunClock& clock) {
  const std::optional<int64_t> release = find_release(levels.requested, clock.size());
  if (!release) return std::nullopt;
  std::optional<Growth> growth = sure_growth_within(levels, clock, *release);
  if (!growth || growth->climb.first_rise > clock.size() / 2) return std::nullopt;
  growth->released = true;
  return growth;
}

}  // namespace

std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock, int64_t fewest_rises) {
  // A few steps at the end may do something else, such as saving the model.
  const int64_t allowed_pause = clock.size() / 10;
  if (stuck.buffers.empty() || stuck.steps <= clock.size() / 2) return std::nullopt;
  Series bytes = clock.arrivals_of(stuck.buffers);
  const std::optional<Climb> climb = climb_on(clock, bytes, stuck.steps, allowed_pause);
  if (!climb) return std::nullopt;
  if (!clock.counts_steps()) fewest_rises = kManyRises;
  const bool is_sure = is_sure_climb(climb, fewest_rises);
  if (!is_sure && !climb->goes_on && climb->last_rise <= clock.size() / 2) return std::nullopt;
  return Growth{.climb = *climb, .is_sure = is_sure, .is_stuck = true, .steps = clock.size(), .bytes = std::move(bytes)};
}

std::optional<Growth> growth_of_levels(const Levels& levels, const RunClock& clock) {
  const int64_t steps = clock.size();
  if (std::optional<Growth> growth = sure_growth_within(levels, clock, steps)) return growth;
  if (std::optional<Growth> growth = released_growth(levels, clock)) return growth;
  const Series& bytes = levels.requested;
  const std::optional<Climb> climb = climb_on(clock, bytes, steps);
  if (!climb) return std::nullopt;
  const Bytes late_gain = bytes.at(steps - 1) - bytes.highest(kWarmUpSteps, steps / 2 + 1);
  if (late_gain <= bytes.deepest_dip(kWarmUpSteps, steps)) return std::nullopt;
  return Growth{.climb = *climb, .steps = steps, .bytes = bytes};
}

}  // namespace mlog
