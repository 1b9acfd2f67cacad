#include "leaks/growth.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

namespace mlog {
namespace {

// Lives vary, so a cache's oldest buffer may be somewhat older than any that it has evicted.
constexpr double kLivesOutlived = 1.5;

// A stretch is no step of the program, so a rhythm in stretches is chance.
std::optional<Climb> climb_on(const RunClock& clock, const Series& series, int64_t steps, int64_t allowed_pause = 0) {
  std::optional<Climb> climb = find_climb(series, steps, allowed_pause);
  if (climb && !clock.counts_steps()) climb->period.reset();
  return climb;
}

// The bytes of a cache that has just filled may go on rising for a few steps by chance.
bool has_just_filled(const Levels& levels, int64_t steps) {
  const std::optional<Climb> in_number = find_climb(levels.buffers, steps);
  return in_number && in_number->rises >= kFewestRises && !in_number->goes_on;
}

std::optional<Growth> growth_of_level(const Levels& levels, Measure measure, const RunClock& clock, int64_t steps) {
  const Series& series = measure == Measure::kBuffers ? levels.buffers : levels.requested;
  std::optional<Climb> climb = climb_on(clock, series, steps);
  if (!climb) return std::nullopt;
  const bool is_one_buffer = levels.buffers.highest(kWarmUpSteps, steps) == 1;
  const bool is_sure = is_sure_level_climb(*climb, is_one_buffer) && !has_just_filled(levels, steps);
  // Noise alone may set a new high, but not by more than it has ever fallen.
  const int64_t late_gain = series.at(steps - 1) - series.highest(kWarmUpSteps, middle_of(steps) + 1);
  if (!is_sure && late_gain <= series.deepest_dip(kWarmUpSteps, steps)) return std::nullopt;
  // A thinned history has the rhythm of its thinning.
  if (levels.thinned) climb->period.reset();
  const int64_t before_midway = std::max(kWarmUpSteps, (climb->start + climb->last_rise) / 2 - 1);
  return Growth{.climb = *climb,
                .measure = measure,
                .is_sure = is_sure,
                .gains_buffers = levels.buffers.at(steps - 1) > levels.buffers.at(before_midway),
                .steps = steps,
                .bytes = levels.requested};
}

// A list that is local to the training function is let go before the evaluation. A pile that only begins in the second
// half, and is then dropped, is the evaluation's own output.
std::optional<Growth> growth_before_release(const Levels& levels, const RunClock& clock) {
  const std::optional<int64_t> release = find_release(levels.requested, clock.size());
  if (!release) return std::nullopt;
  std::optional<Growth> growth = growth_of_level(levels, Measure::kBytes, clock, *release);
  if (!growth || !growth->is_sure || growth->climb.start > middle_of(clock.size())) return std::nullopt;
  return growth;
}

// A job may go on after it has run out of memory, as JAX does until a result is read. Its pile then stays, and has
// stopped only for lack of room.
std::optional<Growth> growth_before_failure(const Levels& levels, const RunClock& clock) {
  const std::optional<int64_t> failed = clock.step_of_failure();
  if (!failed || levels.requested.lowest(*failed, clock.size()) < levels.requested.at(*failed)) return std::nullopt;
  std::optional<Growth> growth = growth_of_level(levels, Measure::kBytes, clock, *failed + 1);
  if (!growth || !growth->is_sure) return std::nullopt;
  growth->ends_at_failure = true;
  return growth;
}

using CountsBySize = std::map<Bytes, int64_t>;

// The most buffers that one step adds, for each size that several add. None if many steps have a size of their own.
CountsBySize usual_additions(const Buffers& buffers, const RunClock& clock) {
  constexpr size_t kStepsForEachOddOne = 4;
  std::map<Bytes, std::map<int64_t, int64_t>> by_size_and_step;
  for (const Buffer* buffer : buffers) ++by_size_and_step[buffer->requested][clock.arrival_of(*buffer)];
  CountsBySize most;
  std::set<int64_t> usual_steps;
  std::set<int64_t> odd_steps;
  for (const auto& [size, by_step] : by_size_and_step) {
    const bool is_usual = by_step.size() > 1;
    for (const auto& [step, count] : by_step) {
      (is_usual ? usual_steps : odd_steps).insert(step);
      if (is_usual) most[size] = std::max(most[size], count);
    }
  }
  return odd_steps.size() * kStepsForEachOddOne > usual_steps.size() ? CountsBySize{} : most;
}

}  // namespace

Bytes total_bytes(std::span<const Buffer* const> buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->bytes;
  return total;
}

Bytes total_requested(std::span<const Buffer* const> buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->requested;
  return total;
}

bool is_freed_sooner(const Buffer& buffer, const Buffer& other) {
  return buffer.freed != kNever && (other.freed == kNever || buffer.freed_span < other.freed_span);
}

void LevelChanges::add(int64_t step, const LevelPoint& from, const LevelPoint& to) {
  requested_.push_back({step, to.requested - from.requested});
  held_.push_back({step, to.held - from.held});
  buffers_.push_back({step, to.buffers - from.buffers});
}

Levels LevelChanges::sum() {
  return {Series::of_changes(std::move(requested_)), Series::of_changes(std::move(held_)),
          Series::of_changes(std::move(buffers_)), thinned_};
}

RunClock::RunClock(const Steps& steps) : steps_(steps), basis_(steps.basis()) {
  for (const Step& step : steps.list) add_start(step.span, step.count);
}

RunClock::RunClock(const Steps& steps, PhaseIndex loop) : steps_(steps), basis_(Basis::kSteps), loop_(loop) {
  for (const Round& round : steps.phases[loop].rounds) add_start(round.span, round.count);
}

void RunClock::add_start(SpanIndex span, uint32_t count) {
  starts_.push_back(span);
  ordinals_.push_back(ordinals_.back() + count);
}

size_t RunClock::position_of(int64_t step) const {
  if (ordinals_.back() == std::ssize(starts_)) return static_cast<size_t>(step);
  return static_cast<size_t>(std::ranges::upper_bound(ordinals_, step) - ordinals_.begin()) - 1;
}

TimeWindow RunClock::time_at(size_t position) const {
  const Span& span = steps_.spans[starts_[position]];
  return {span.first, span.last};
}

// Steps also measure what goes on between them, as at the end of each epoch. Any other loop answers only for itself.
bool RunClock::covers(const Buffer& buffer) const {
  if (loop_ == kNoPhase) return true;
  const Phases& phases = steps_.phases;
  if (phases[loop_].gives_steps) return phases[phases.outermost_loop(loop_)].window().contains(buffer.born);
  return phases[loop_].round_at(buffer.born).has_value();
}

std::optional<SpanIndex> RunClock::last_step() const {
  if (starts_.empty()) return std::nullopt;
  return starts_.back();
}

std::optional<int64_t> RunClock::step_of_failure() const {
  if (!failure_ || !counts_steps()) return std::nullopt;
  const int64_t step =
      ordinals_[static_cast<size_t>(std::ranges::upper_bound(starts_, *failure_) - starts_.begin())] - 1;
  return std::cmp_greater_equal(step, kStepsForVerdict) && step + 1 < size() ? std::optional(step) : std::nullopt;
}

int64_t RunClock::size() const {
  if (counts_steps()) return ordinals_.back();
  return std::ssize(steps_.stretch_starts) - 1;
}

Time RunClock::start_of(int64_t step) const {
  if (!counts_steps()) return steps_.stretch_starts[static_cast<size_t>(step)];
  const size_t position = position_of(step);
  const TimeWindow time = time_at(position);
  return time.first + (step - ordinals_[position]) * time.length_of_part(count_at(position));
}

std::optional<int64_t> RunClock::number_of(int64_t step) const {
  if (!counts_steps() || (loop_ != kNoPhase && !steps_.phases[loop_].gives_steps)) return std::nullopt;
  const size_t position = position_of(step);
  const std::optional<StepIndex> own = steps_.index_at(starts_[position]);
  if (!own) return std::nullopt;
  return steps_.list[*own].number_of_part(step - ordinals_[position]);
}

void RunClock::add_changes(const Histories& histories, LevelChanges& changes) const {
  const History& history = history_in(histories);
  if (history.thinned) changes.note_thinned();
  LevelPoint before;
  for (const LevelPoint& point : history.points) {
    int64_t step = point.place;
    if (counts_steps()) step = first_step_from(point.place);
    if (step >= size()) break;
    changes.add(step, before, point);
    before = point;
  }
}

Levels RunClock::levels_of(const Histories& histories) const {
  LevelChanges changes;
  add_changes(histories, changes);
  return changes.sum();
}

int64_t RunClock::arrival_of(const Buffer& buffer) const {
  if (!counts_steps())
    return std::ranges::upper_bound(steps_.stretch_starts, buffer.born) - steps_.stretch_starts.begin();
  const auto next = static_cast<size_t>(std::ranges::upper_bound(starts_, buffer.owner) - starts_.begin());
  if (next == 0 || count_at(next - 1) == 1) return ordinals_[next];
  return ordinals_[next - 1] + time_at(next - 1).part_at(buffer.born, count_at(next - 1)) + 1;
}

Series RunClock::arrivals_of(std::span<const Buffer* const> buffers) const {
  std::vector<Series::Point> changes;
  changes.reserve(buffers.size());
  for (const Buffer* buffer : buffers) changes.push_back({arrival_of(*buffer), buffer->requested});
  return Series::of_changes(std::move(changes));
}

int64_t RunClock::stuck_before(const Histories& histories) const {
  const auto age = static_cast<int64_t>(std::ceil(kLivesOutlived * history_in(histories).longest_life));
  if (counts_steps()) {
    const int64_t span = int64_t{steps_.span_numbers.unmerged(starts_.back())} - age;
    if (span < 0) return 0;
    return first_step_from(static_cast<SpanIndex>(span) + 1);
  }
  return std::ranges::upper_bound(steps_.stretch_starts, start_of(size() - 1) - age) - steps_.stretch_starts.begin();
}

const History& RunClock::history_in(const Histories& histories) const {
  if (counts_steps()) return histories.by_step;
  return histories.by_stretch;
}

int64_t RunClock::first_step_from(SpanIndex unmerged) const {
  const SpanNumbers& numbers = steps_.span_numbers;
  const auto next = static_cast<size_t>(
      std::ranges::lower_bound(starts_, unmerged, {}, [&](SpanIndex span) { return numbers.unmerged(span); }) -
      starts_.begin());
  if (next == 0 || count_at(next - 1) == 1) return ordinals_[next];
  // The steps of a run have equally many spans.
  const int64_t first = numbers.unmerged(starts_[next - 1]);
  const int64_t spans = std::max<int64_t>(numbers.unmerged_end(starts_[next - 1]) - first, 1);
  const int64_t part = (std::clamp<int64_t>(unmerged - first, 0, spans) * count_at(next - 1) + spans - 1) / spans;
  return ordinals_[next - 1] + part;
}

std::vector<RunClock> clocks_of(const Steps& steps) {
  const Phases& phases = steps.phases;
  std::vector<PhaseIndex> of_steps;
  std::vector<PhaseIndex> others;
  // Under the user's own markers, no level is kept by iteration.
  const bool has_levels = steps.source != StepSource::kMarkers && steps.source != StepSource::kStepKernel;
  for (PhaseIndex index = 0; has_levels && !steps.only_builds_model && index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    if (!phase.is_listed || phase.iterations_in_rounds() < kStepsForVerdict) continue;
    if (phase.gives_steps) {
      of_steps.push_back(index);
    } else if (!phase.trains && !phase.makes_variables) {
      others.push_back(index);
    }
  }
  std::vector<RunClock> clocks;
  const bool is_one_loop = of_steps.size() == 1 && phases[of_steps.front()].rounds.size() == steps.list.size();
  if (of_steps.empty() || (is_one_loop && steps.cover_run())) {
    of_steps.clear();
    if (steps.basis() != Basis::kNone) clocks.emplace_back(steps);
  }
  for (const PhaseIndex loop : of_steps) clocks.emplace_back(steps, loop);
  for (const PhaseIndex loop : others) clocks.emplace_back(steps, loop);
  return clocks;
}

StuckBuffers stuck_among(Buffers buffers, int64_t stuck_before, const RunClock& clock) {
  const auto may_get_stuck = [&](const Buffer* buffer) {
    const int64_t arrival = clock.arrival_of(*buffer);
    return arrival >= stuck_before && arrival < clock.size();
  };
  // With none that is too young to tell, the rest of the run is known too.
  if (std::ranges::none_of(buffers, may_get_stuck)) return {std::move(buffers), clock.size()};
  return {std::move(buffers), stuck_before};
}

Buffers added_while_filling(Buffers buffers, const Levels& levels, const RunClock& clock) {
  // A kernel that first runs in the last step has had no chance to show a gain.
  if (levels.buffers.highest(0, clock.size()) == 0) return buffers;
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock.size());
  std::erase_if(buffers, [&](const Buffer* buffer) { return clock.arrival_of(*buffer) > fullest; });
  return buffers;
}

Buffers state_among(const Buffers& pile, int64_t stuck_before, const RunClock& clock) {
  // Then nothing that outlived its step was ever replaced.
  if (stuck_before >= clock.size()) return {};
  const auto is_young = [&](const Buffer* buffer) { return clock.arrival_of(*buffer) >= stuck_before; };
  Buffers stuck = pile;
  std::erase_if(stuck, is_young);
  const CountsBySize usual = usual_additions(stuck, clock);
  if (usual.empty()) return {};
  Buffers state;
  std::map<int64_t, CountsBySize> added;
  for (const Buffer* buffer : pile) {
    const auto most = usual.find(buffer->requested);
    if (most == usual.end() || (is_young(buffer) && is_freed_sooner(*buffer, *stuck.back())) ||
        ++added[clock.arrival_of(*buffer)][buffer->requested] > most->second) {
      state.push_back(buffer);
    }
  }
  return state;
}

std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock) {
  // Where lives are long, the steps that are old enough to tell end in the first half, and show only a cache filling.
  if (stuck.buffers.empty() || stuck.steps <= middle_of(clock.size())) return std::nullopt;
  Series bytes = clock.arrivals_of(stuck.buffers);
  const std::optional<Climb> climb = climb_on(clock, bytes, stuck.steps, last_moments_of(clock.size()));
  if (!climb) return std::nullopt;
  // Without steps there is no warm-up to leave out, and a model's layers are made one after another.
  const int64_t rises_needed = clock.counts_steps() ? kFewestRises : kManyRises;
  return Growth{.climb = *climb,
                .measure = Measure::kStuckBytes,
                .is_sure = climb->goes_on && climb->is_clear && (climb->rises >= rises_needed || climb->period),
                .steps = clock.size(),
                .bytes = std::move(bytes)};
}

std::optional<Growth> find_growth(const Levels& levels, const StuckBuffers& stuck, const RunClock& clock) {
  // The stuck buffers come first: they are exact where a level is noisy or thinned.
  std::array readings{growth_of_stuck({added_while_filling(stuck.buffers, levels, clock), stuck.steps}, clock),
                      growth_of_level(levels, Measure::kBytes, clock, clock.size()),
                      growth_of_level(levels, Measure::kBuffers, clock, clock.size()),
                      growth_before_release(levels, clock), growth_before_failure(levels, clock)};
  std::optional<Growth> first_doubt;
  for (std::optional<Growth>& reading : readings) {
    if (reading && reading->is_sure) return std::move(reading);
    if (!first_doubt) first_doubt = std::move(reading);
  }
  return first_doubt;
}

bool is_filled_cache(const Growth& growth, const Buffers& pile, const Levels& levels, const RunClock& clock) {
  const Climb& climb = growth.climb;
  const bool still_rises = climb.goes_on && climb.late_rises >= kFewestRises && climb.keeps_its_pace;
  if (growth.is_sure || still_rises) return false;
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock.size());
  std::set<int64_t> later_arrivals;
  for (const Buffer* buffer : pile) {
    if (const int64_t arrival = clock.arrival_of(*buffer); arrival > fullest) later_arrivals.insert(arrival);
  }
  return std::ssize(later_arrivals) >= kFewestRises;
}

}  // namespace mlog
