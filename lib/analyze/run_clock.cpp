#include "analyze/run_clock.h"

#include <algorithm>

namespace mlog {

int64_t RunClock::size() const {
  if (counts_steps()) return std::ssize(steps_.list);
  return std::ssize(steps_.stretches);
}

Time RunClock::start_of(int64_t step) const {
  const auto index = static_cast<size_t>(step);
  if (counts_steps()) return steps_.spans[steps_.list[index].span].first;
  return steps_.stretches[index];
}

std::optional<int64_t> RunClock::number_of(int64_t step) const {
  if (!counts_steps()) return std::nullopt;
  return steps_.list[static_cast<size_t>(step)].number;
}

Levels RunClock::levels_of(std::span<const Histories* const> histories) const {
  std::vector<Series::Point> requested;
  std::vector<Series::Point> held;
  std::vector<Series::Point> buffers;
  bool thinned = false;
  for (const Histories* both : histories) {
    const History& history = history_in(*both);
    if (history.thinned) thinned = true;
    LevelPoint before;
    for (const LevelPoint& point : history.points) {
      int64_t step = point.place;
      if (counts_steps()) step = first_step_from(point.place);
      if (step >= size()) break;
      requested.push_back({step, point.requested - before.requested});
      held.push_back({step, point.held - before.held});
      buffers.push_back({step, point.buffers - before.buffers});
      before = point;
    }
  }
  return {Series::of_changes(std::move(requested)), Series::of_changes(std::move(held)),
          Series::of_changes(std::move(buffers)), thinned};
}

int64_t RunClock::arrival_of(const Buffer& buffer) const {
  if (counts_steps()) return first_step_from(buffer.owner + 1);
  return std::ranges::upper_bound(steps_.stretches, buffer.born) - steps_.stretches.begin();
}

Series RunClock::arrivals_of(std::span<const Buffer* const> buffers) const {
  std::vector<Series::Point> changes;
  changes.reserve(buffers.size());
  for (const Buffer* buffer : buffers) changes.push_back({arrival_of(*buffer), buffer->requested});
  return Series::of_changes(std::move(changes));
}

int64_t RunClock::steps_outliving(const Histories& histories, int64_t lives) const {
  const int64_t age = lives * history_in(histories).longest_life;
  if (counts_steps()) {
    const int64_t span = int64_t{steps_.list.back().span} - age;
    if (span < 0) return 0;
    return first_step_from(static_cast<SpanIndex>(span) + 1);
  }
  return std::ranges::upper_bound(steps_.stretches, steps_.stretches.back() - age) - steps_.stretches.begin();
}

const History& RunClock::history_in(const Histories& histories) const {
  if (counts_steps()) return histories.by_step;
  return histories.by_stretch;
}

int64_t RunClock::first_step_from(SpanIndex span) const {
  return std::ranges::lower_bound(steps_.list, span, {}, &Step::span) - steps_.list.begin();
}

}  // namespace mlog
