#include "analyze/candidates.h"

#include <algorithm>

#include "analyze/trend.h"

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

}  // namespace mlog
