#include "analyze/run_clock.h"

#include <algorithm>
#include <cmath>

namespace mlog {

void LevelChanges::add(int64_t step, const LevelPoint& from, const LevelPoint& to) {
  requested_.push_back({step, to.requested - from.requested});
  held_.push_back({step, to.held - from.held});
  buffers_.push_back({step, to.buffers - from.buffers});
}

Levels LevelChanges::sum() {
  return {Series::of_changes(std::move(requested_)), Series::of_changes(std::move(held_)),
          Series::of_changes(std::move(buffers_)), thinned_};
}

int64_t RunClock::size() const {
  if (counts_steps()) return std::ssize(steps_.list);
  return std::ssize(steps_.stretch_starts) - 1;
}

Time RunClock::start_of(int64_t step) const {
  const auto index = static_cast<size_t>(step);
  if (counts_steps()) return steps_.spans[steps_.list[index].span].first;
  return steps_.stretch_starts[index];
}

std::optional<int64_t> RunClock::number_of(int64_t step) const {
  if (!counts_steps()) return std::nullopt;
  return steps_.list[static_cast<size_t>(step)].number;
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
  if (counts_steps()) return first_step_from(buffer.owner + 1);
  return std::ranges::upper_bound(steps_.stretch_starts, buffer.born) - steps_.stretch_starts.begin();
}

Series RunClock::arrivals_of(std::span<const Buffer* const> buffers) const {
  std::vector<Series::Point> changes;
  changes.reserve(buffers.size());
  for (const Buffer* buffer : buffers) changes.push_back({arrival_of(*buffer), buffer->requested});
  return Series::of_changes(std::move(changes));
}

int64_t RunClock::stuck_before(const Histories& histories) const {
  // Lives vary, so a cache's oldest buffer may be somewhat older than any that it has evicted.
  constexpr double kLivesOutlived = 1.5;
  const auto age = static_cast<int64_t>(std::ceil(kLivesOutlived * history_in(histories).longest_life));
  if (counts_steps()) {
    const int64_t span = int64_t{steps_.list.back().span} - age;
    if (span < 0) return 0;
    return first_step_from(static_cast<SpanIndex>(span) + 1);
  }
  return std::ranges::upper_bound(steps_.stretch_starts, start_of(size() - 1) - age) - steps_.stretch_starts.begin();
}

const History& RunClock::history_in(const Histories& histories) const {
  if (counts_steps()) return histories.by_step;
  return histories.by_stretch;
}

int64_t RunClock::first_step_from(SpanIndex span) const {
  return std::ranges::lower_bound(steps_.list, span, {}, &Step::span) - steps_.list.begin();
}

}  // namespace mlog
