#include "analyze/trend.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace mlog {
namespace {

// The lasting rises after warm-up, latest first. Each leaves the level, for good, above all that came before it,
// so noise and sawtooths have none.
std::vector<Level> lasting_rises(std::span<const Level> levels) {
  std::vector<Bytes> highest_so_far(levels.size());
  for (size_t i = 0; i < levels.size(); ++i)
    highest_so_far[i] = std::max(levels[i].bytes, i > 0 ? highest_so_far[i - 1] : 0);
  std::vector<Level> rises;
  Level floor = levels.back();
  Level lowest_since = floor;
  for (size_t i = levels.size() - 1; i > 0 && levels[i].step > kWarmUpSteps; --i) {
    if (levels[i - 1].bytes < lowest_since.bytes) lowest_since = levels[i - 1];
    if (highest_so_far[i - 1] >= floor.bytes) continue;
    rises.push_back({levels[i].step, floor.bytes, floor.held});
    floor = lowest_since;
  }
  return rises;
}

Bytes deepest_dip(std::span<const Level> levels) {
  Bytes highest = 0;
  Bytes deepest = 0;
  for (const Level& level : levels) {
    highest = std::max(highest, level.bytes);
    if (level.step > kWarmUpSteps) deepest = std::max(deepest, highest - level.bytes);
  }
  return deepest;
}

int64_t highest_before(std::span<const Level> levels, int64_t step, int64_t Level::*figure) {
  int64_t highest = 0;
  for (const Level& level : levels) highest = level.step < step ? std::max(highest, level.*figure) : highest;
  return highest;
}

bool gains_buffers(std::span<const Level> levels, int64_t steps) {
  return highest_before(levels, steps, &Level::buffers) > highest_before(levels, steps / 2, &Level::buffers);
}

// Whether the time since the last rise is no longer than the site usually takes between two.
bool still_climbing(std::span<const Level> rises, int64_t steps) {
  constexpr size_t kRecentRises = 7;
  rises = rises.first(std::min(rises.size(), kRecentRises));
  int64_t longest_wait = 0;
  for (size_t i = 1; i < rises.size(); ++i) longest_wait = std::max(longest_wait, rises[i - 1].step - rises[i].step);
  const int64_t patience = rises.size() == kRecentRises ? 2 * longest_wait : longest_wait * 3 / 2;
  return steps - 1 - rises[0].step <= std::max(patience, steps / 10);
}

// A cache of whatever values occur fills ever more slowly, and never quite stops.
bool levels_off(std::span<const Level> levels, size_t rise_count, int64_t steps) {
  constexpr size_t kRisesToTell = 12;
  std::array<Bytes, 4> gains{};
  Bytes before = highest_before(levels, kWarmUpSteps + 1, &Level::bytes);
  for (int64_t quarter = 1; quarter <= 4; ++quarter) {
    const Bytes highest = highest_before(levels, steps * quarter / 4, &Level::bytes);
    gains.at(static_cast<size_t>(quarter - 1)) = highest - std::exchange(before, highest);
  }
  return rise_count >= kRisesToTell && gains[1] * 3 < gains[0] * 2 && gains[2] < gains[1] && gains[3] * 3 <= gains[1];
}

// Two rises prove little, unless they are all that the site does, and equal in size and spacing: a leak each epoch.
bool is_two_equal_beats(std::span<const Level> levels) {
  return levels.size() == 3 && levels[0].bytes == 0 && levels[2].bytes == 2 * levels[1].bytes &&
         std::abs(levels[2].step - 2 * levels[1].step) <= 1;
}

Bytes slope(const Level& from, const Level& to) {
  const Bytes gain = std::max(to.held - from.held, to.bytes - from.bytes);
  const double exact = static_cast<double>(gain) / static_cast<double>(to.step - from.step);
  return std::max<Bytes>(1, std::llround(exact));
}

std::optional<Bytes> rate_of_rises(std::span<const Level> levels, int64_t steps) {
  const std::vector<Level> rises = lasting_rises(levels);
  if (rises.size() < 2 || (rises.size() == 2 && !is_two_equal_beats(levels))) return std::nullopt;
  // A burst in the last moments of a long run is no trend, nor are two early one-offs and a late one.
  const int64_t shortest_climb = std::min<int64_t>(steps / 10, 8);
  if (!still_climbing(rises, steps) || rises[1].step < steps / 4 || steps - rises.back().step < shortest_climb)
    return std::nullopt;

  if (levels_off(levels, rises.size(), steps)) return std::nullopt;

  // The bytes of a full cache wander up and down, so without more buffers the gain must dwarf the dips.
  const Bytes gain = levels.back().bytes - highest_before(levels, steps / 2, &Level::bytes);
  constexpr size_t kRisesOfOneBuffer = 5;
  if (gain <= deepest_dip(levels)) return std::nullopt;
  if (!gains_buffers(levels, steps) && (gain <= 6 * deepest_dip(levels) || rises.size() < kRisesOfOneBuffer))
    return std::nullopt;

  const auto halfway =
      std::find_if(rises.begin() + 1, rises.end() - 1, [&](const Level& rise) { return rise.step <= steps / 2; });
  return slope(*halfway, rises[0]);
}

// A slow leak under heavy noise never clears the earlier highs, but it lifts the troughs.
std::optional<Bytes> rate_of_troughs(std::span<const Level> levels, int64_t steps) {
  constexpr int64_t kWindows = 8;
  constexpr int64_t kFirstJudged = 1;
  if (steps < 3 * kWindows || deepest_dip(levels) == 0 || !gains_buffers(levels, steps)) return std::nullopt;
  std::array<Bytes, kWindows> troughs{};
  troughs.fill(kMaxBytes);
  for (size_t i = 0; i < levels.size(); ++i) {
    const int64_t last_step = (i + 1 < levels.size() ? levels[i + 1].step : steps) - 1;
    for (int64_t window = levels[i].step * kWindows / steps; window <= last_step * kWindows / steps; ++window) {
      Bytes& trough = troughs.at(static_cast<size_t>(window));
      trough = std::min(trough, levels[i].bytes);
    }
  }
  if (std::adjacent_find(troughs.begin() + kFirstJudged, troughs.end(), std::greater_equal()) != troughs.end())
    return std::nullopt;
  // A pool that is filling up rises ever more slowly, and a random walk unevenly.
  const auto [slowest, fastest] =
      std::minmax({troughs[3] - troughs[1], troughs[5] - troughs[3], troughs[7] - troughs[5]});
  if (slowest * 2 < fastest) return std::nullopt;
  return slope({steps * kFirstJudged / kWindows, troughs[kFirstJudged]},
               {steps * (kWindows - 1) / kWindows, troughs.back()});
}

std::optional<Bytes> rate_of_growth(std::span<const Level> levels, int64_t steps) {
  const std::optional<Bytes> rate = rate_of_rises(levels, steps);
  return rate ? rate : rate_of_troughs(levels, steps);
}

// A site that climbs for most of the run, and is then let go.
std::optional<Growth> find_released_growth(std::span<const Level> levels, int64_t steps) {
  const auto top = std::ranges::max_element(levels, {}, &Level::bytes);
  const auto fall = std::find_if(top, levels.end(), [&](const Level& level) { return level.bytes <= top->bytes / 2; });
  if (fall == levels.end() || fall->step * 2 <= steps) return std::nullopt;
  // One that starts again was cleared for a new epoch.
  const auto after = std::span(fall, levels.end());
  if (after.size() > 3 && after.back().bytes > after.front().bytes && std::ranges::is_sorted(after, {}, &Level::bytes))
    return std::nullopt;
  const auto climb = std::span(levels.begin(), fall);
  const std::optional<Bytes> rate = rate_of_growth(climb, fall->step);
  // By the middle of the run it must be well on its way.
  const auto middle = std::ranges::upper_bound(climb, steps / 2, {}, &Level::step) - 1;
  if (!rate || middle->bytes <= climb.front().bytes) return std::nullopt;
  return Growth{*rate, fall->step - 1, top->held, true};
}

// Small buffers may pile up beside a large one of varying size, or after a spike.
std::optional<Growth> find_growth_in_number(std::span<const Level> levels, int64_t steps) {
  std::vector<Level> counts;
  for (const Level& level : levels) {
    if (counts.empty() || level.buffers != counts.back().buffers)
      counts.push_back({level.step, level.buffers, level.buffers, level.buffers});
  }
  if (!rate_of_rises(counts, steps)) return std::nullopt;
  const std::vector<Level> rises = lasting_rises(counts);
  const double per_step = static_cast<double>(rises.front().bytes - rises.back().bytes) /
                          static_cast<double>(rises.front().step - rises.back().step);
  return Growth{.top_step = steps - 1, .buffers_per_step = per_step};
}

}  // namespace

std::optional<Growth> find_growth(std::span<const Level> levels, int64_t step_count) {
  // What was held only during warm-up must not overshadow what follows.
  while (levels.size() > 1 && levels[1].step <= kWarmUpSteps) levels = levels.subspan(1);
  if (levels.size() < 3) return std::nullopt;
  if (const std::optional<Bytes> rate = rate_of_growth(levels, step_count)) {
    return Growth{*rate, step_count - 1, levels.back().held, false,
                  highest_before(levels, step_count, &Level::buffers) == 1};
  }
  const std::optional<Growth> released = find_released_growth(levels, step_count);
  return released ? released : find_growth_in_number(levels, step_count);
}

}  // namespace mlog
