#include "leaks/growth.h"

#include <algorithm>
#include <array>
#include <set>

#include "leaks/trend.h"

namespace mlog {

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
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock.size());
  // A kernel that first runs in the last step has had no chance to show a gain.
  const bool never_held_any = levels.buffers.highest(0, clock.size()) == 0;
  std::erase_if(buffers, [&](const Buffer* buffer) {
    const int64_t arrival = clock.arrival_of(*buffer);
    return arrival == 0 || (arrival > fullest && !never_held_any);
  });
  return buffers;
}

Candidates::Candidates(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock)
    : steps_(steps),
      sites_(lifetimes.sites),
      clock_(clock),
      all_(lifetimes.buffers),
      claimed_(all_.size()),
      kept_(lifetimes.sites.size()) {
  for (const Buffer& buffer : lifetimes.buffers) {
    if (buffer.origin != Origin::kUnsized && !buffer.superseded) kept_[buffer.site].push_back(&buffer);
  }
}

template <typename Predicate>
Buffers Candidates::gather(std::span<const SiteIndex> sites, Predicate is_wanted) const {
  Buffers found;
  for (const SiteIndex site : sites) {
    std::ranges::copy_if(kept_[site], std::back_inserter(found), [&](const Buffer* each) { return is_wanted(*each); });
  }
  if (sites.size() > 1) std::ranges::sort(found);  // The lifetimes hold them in order of birth.
  return found;
}

bool Candidates::is_candidate(const Buffer& buffer) const {
  if (buffer.freed == kNever) return true;
  if (steps_.list.empty()) return false;
  const SpanIndex last_step = steps_.list.back().span;
  const Time end = steps_.spans[last_step].last;
  return buffer.owner < last_step && buffer.born <= end && buffer.freed > end;
}

bool Candidates::is_held_to_the_end(const Buffer& buffer) const {
  return buffer.freed == kNever || outlasts_last_stretch(buffer, steps_.stretch_starts);
}

Buffers Candidates::after_last_step(std::span<const SiteIndex> sites) const {
  const Time end = steps_.spans[steps_.list.back().span].last;
  if (const std::optional<LaterLoop>& loop = steps_.later_loop) {
    return gather(sites, [&](const Buffer& buffer) {
      return buffer.born > end && (buffer.live_at(loop->starts.back()) || is_held_to_the_end(buffer));
    });
  }
  Buffers pile = gather(sites, [&](const Buffer& buffer) { return buffer.born > end && is_held_to_the_end(buffer); });
  // The last stretch misses the newest of them, which the highest points of their sites have.
  std::vector<SiteIndex> piling;
  for (const Buffer* buffer : pile) piling.push_back(buffer->site);
  std::ranges::sort(piling);
  piling.erase(std::unique(piling.begin(), piling.end()), piling.end());
  return gather(piling, [&](const Buffer& buffer) {
    const bool is_at_top =
        buffer.live_at(sites_[buffer.site].peak_time) && buffer.freed >= steps_.stretch_starts.back();
    return buffer.born > end && (is_held_to_the_end(buffer) || is_at_top);
  });
}

Buffers Candidates::of(std::span<const SiteIndex> sites) const {
  return gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer); });
}

Buffers Candidates::pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const {
  const Time start = clock_.start_of(step);
  const auto was_at_top = [&](const Buffer& buffer) {
    return buffer.freed >= start && buffer.live_at(sites_[buffer.site].peak_time);
  };
  if (step < clock_.size() - 1) return gather(sites, was_at_top);
  if (!clock_.counts_steps()) return gather(sites, [&](const Buffer& buffer) { return is_held_to_the_end(buffer); });
  // Unless most of it is gone.
  if (Buffers candidates = of(sites); total_bytes(candidates) * 2 >= level) return candidates;
  return gather(
      sites, [&](const Buffer& buffer) { return was_at_top(buffer) || buffer.live_at(start) || is_candidate(buffer); });
}

void Candidates::claim(const Buffers& buffers) {
  for (const Buffer* buffer : buffers) claimed_[place_of(buffer)] = true;
}

Buffers Candidates::unclaimed(Buffers buffers) const {
  std::erase_if(buffers, [&](const Buffer* buffer) { return claimed_[place_of(buffer)]; });
  return buffers;
}

Bytes total_bytes(std::span<const Buffer* const> buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->bytes;
  return total;
}

namespace {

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
  const int64_t late_gain = series.at(steps - 1) - series.highest(kWarmUpSteps, middle_of(steps) + 1);
  if (!is_sure && late_gain <= series.deepest_dip(kWarmUpSteps, steps)) return std::nullopt;
  if (levels.thinned) climb->period.reset();
  const int64_t before_midway = std::max(kWarmUpSteps, climb->midway() - 1);
  return Growth{.climb = *climb,
                .measure = measure,
                .is_sure = is_sure,
                .gains_buffers = levels.buffers.at(steps - 1) > levels.buffers.at(before_midway),
                .steps = steps,
                .bytes = levels.requested};
}

// A list that is local to the training function is let go before the evaluation.
std::optional<Growth> growth_before_release(const Levels& levels, const RunClock& clock) {
  const std::optional<int64_t> release = find_release(levels.requested, clock.size());
  if (!release) return std::nullopt;
  std::optional<Growth> growth = growth_of_level(levels, Measure::kBytes, clock, *release);
  if (!growth || !growth->is_sure || growth->climb.start > middle_of(clock.size())) return std::nullopt;
  return growth;
}

}  // namespace

std::optional<Growth> growth_of_stuck(const StuckBuffers& stuck, const RunClock& clock) {
  if (stuck.buffers.empty() || stuck.steps <= middle_of(clock.size())) return std::nullopt;
  Series bytes = clock.arrivals_of(stuck.buffers);
  const std::optional<Climb> climb = climb_on(clock, bytes, stuck.steps, last_moments_of(clock.size()));
  // The middle that counts is the run's, and not that of the steps which are old enough to tell.
  if (!climb || (!climb->goes_on && climb->last_rise <= middle_of(clock.size()))) return std::nullopt;
  // Without steps there is no warm-up to leave out, and a model's layers are made one after another.
  const int64_t rises_needed = clock.counts_steps() ? kFewestRises : kManyRises;
  return Growth{.climb = *climb,
                .measure = Measure::kStuckBytes,
                .is_sure = climb->goes_on && climb->is_clear && (climb->rises >= rises_needed || climb->period),
                .steps = clock.size(),
                .bytes = std::move(bytes)};
}

std::optional<Growth> find_growth(const Levels& levels, const StuckBuffers& stuck, const RunClock& clock) {
  // The stuck buffers come first: they are exact where a level is noisy or thinned, and no cache excuses their rise.
  std::array readings{growth_of_stuck({added_while_filling(stuck.buffers, levels, clock), stuck.steps}, clock),
                      growth_of_level(levels, Measure::kBytes, clock, clock.size()),
                      growth_of_level(levels, Measure::kBuffers, clock, clock.size()),
                      growth_before_release(levels, clock)};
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
  if (growth.is_sure || growth.measure == Measure::kStuckBytes || still_rises) return false;
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock.size());
  std::set<int64_t> arrivals;
  for (const Buffer* buffer : pile) arrivals.insert(clock.arrival_of(*buffer));
  return std::distance(arrivals.upper_bound(fullest), arrivals.end()) >= kFewestRises;
}

}  // namespace mlog
