#include "analyze/candidates.h"

#include <algorithm>

#include "analyze/trend.h"

namespace mlog {

void StuckBuffers::add(const StuckBuffers& more) {
  buffers.insert(buffers.end(), more.buffers.begin(), more.buffers.end());
  if (!more.buffers.empty()) steps = std::max(steps, more.steps);
}

Candidates::Candidates(const Steps& steps, const Lifetimes& lifetimes, const RunClock& clock)
    : steps_(steps), sites_(lifetimes.sites), clock_(clock), kept_(lifetimes.sites.size()) {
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

Buffers Candidates::of(std::span<const SiteIndex> sites) const {
  return gather(sites, [&](const Buffer& buffer) { return is_candidate(buffer); });
}

Buffers Candidates::pile_at(std::span<const SiteIndex> sites, int64_t step, Bytes level) const {
  const bool at_the_end = step == clock_.size() - 1;
  if (Buffers candidates = of(sites); at_the_end && total_bytes(candidates) * 2 >= level) return candidates;
  const Time start = clock_.start_of(step);
  return gather(sites, [&](const Buffer& buffer) {
    if (buffer.freed < start) return false;
    return buffer.live_at(sites_[buffer.site].peak_time) || (at_the_end && is_candidate(buffer));
  });
}

StuckBuffers Candidates::stuck_at(SiteIndex site, const Levels& levels) const {
  // Lives vary, so a cache's oldest buffer may be somewhat older than any that it has evicted.
  constexpr int64_t kLivesOutlived = 2;
  const int64_t last_step = clock_.size() - 1;
  StuckBuffers stuck{pile_at({&site, 1}, last_step, levels.held.at(last_step)),
                     clock_.steps_outliving(sites_[site].histories, kLivesOutlived)};
  // Once the site has stopped gaining buffers, a new one only takes another's place.
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock_.size());
  std::erase_if(stuck.buffers, [&](const Buffer* buffer) {
    const int64_t arrival = clock_.arrival_of(*buffer);
    return arrival == 0 || arrival >= stuck.steps || arrival > fullest;
  });
  return stuck;
}

Bytes total_bytes(std::span<const Buffer* const> buffers) {
  Bytes total = 0;
  for (const Buffer* buffer : buffers) total += buffer->bytes;
  return total;
}

}  // namespace mlog
