#include "leaks/leak_site.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/containers.h"
#include "base/variant.h"
#include "leaks/suspects.h"

namespace mlog {
namespace {

// An inferred buffer, such as a result of XLA's, may have been freed without a record.
bool has_mostly_proven_frees(const Buffers& buffers) {
  Bytes proven = 0;
  for (const Buffer* buffer : buffers) {
    if (buffer->origin != Origin::kInferred || buffer->free_logged) proven += buffer->bytes;
  }
  return proven * 2 > total_bytes(buffers);
}

// The requested bytes that one unit of the climb stands for.
double bytes_per_unit(const Growth& growth, const Buffers& pile) {
  if (growth.measure != Measure::kBuffers) return 1;
  std::vector<Bytes> sizes;
  sizes.reserve(pile.size());
  for (const Buffer* buffer : pile) sizes.push_back(buffer->requested);
  std::sort(sizes.begin(), sizes.end());
  return static_cast<double>(sizes[sizes.size() / 2]);
}

// Padding that every buffer has is part of the rate.
double padding_factor(const Buffers& pile) {
  Bytes requested = 0;
  Bytes least_padding = kMaxBytes;
  for (const Buffer* buffer : pile) {
    requested += buffer->requested;
    least_padding = std::min(least_padding, buffer->bytes - buffer->requested);
  }
  if (pile.size() == 1 || requested == 0) return 1;
  return 1 + static_cast<double>(least_padding) * static_cast<double>(pile.size()) / static_cast<double>(requested);
}

// No estimate may pass what the group ever held.
Bytes to_bytes(double estimate, Bytes most_held) {
  return std::llround(std::max(1.0, std::min(estimate, static_cast<double>(most_held))));
}

// The steps must come in order.
void set_level(LeakSite& site, int64_t step, Bytes bytes) {
  if (site.levels.empty() || site.levels.back().step != step) site.levels.push_back({step, 0});
  site.levels.back().value = bytes;
}

Reason reason_for(const Suspect& suspect) {
  if (!has_mostly_proven_frees(suspect.pile)) return Reason::kNoFrees;
  if (suspect.growth.is_sure) return Reason::kClimbs;
  if (suspect.growth.climb.goes_on) return Reason::kUnclearClimb;
  return Reason::kLateRise;
}

}  // namespace

Verdict LeakSite::verdict() const {
  switch (reason) {
    case Reason::kClimbs:
    case Reason::kEqualRises:
    case Reason::kFilledUntilKilled:
      return Verdict::kGrowing;
    case Reason::kTooShortToTell:
    case Reason::kUnclearClimb:
    case Reason::kLateRise:
    case Reason::kNoFrees:
    case Reason::kAfterLastStep:
    case Reason::kCacheOfUnknownSize:
      return Verdict::kUndecided;
    case Reason::kLevel:
    case Reason::kHandOver:
    case Reason::kBounded:
    case Reason::kBookkeeping:
    case Reason::kPrepared:
    case Reason::kGathered:
      return Verdict::kStable;
  }
  unreachable();
}

void LeakSite::excuse(Reason why) {
  reason = why;
  levels.clear();
  released_at_step.reset();
  bytes_per_step = 0;
  bytes_per_iteration.reset();
}

double lasting_bytes(const Buffers& pile) {
  const Bytes requested = total_requested(pile);
  return static_cast<double>(requested) * padding_factor(pile);
}

Place LeakSite::place(const Names& names) const {
  const PlaceId first = buffers.front()->place;
  if (std::ranges::all_of(buffers, [first](const Buffer* each) { return each->place == first; })) return names[first];
  Place place = names[typical().place];
  if (std::ranges::any_of(buffers, [&](const Buffer* each) { return names[each->place].layer != place.layer; })) {
    place.layer.clear();
  }
  return place;
}

const Buffer& LeakSite::typical() const {
  if (buffers.size() == 1) return *buffers.back();
  IntegerMap<Bytes, Bytes> by_size;
  const Buffer* found = buffers.back();
  for (const Buffer* buffer : buffers) by_size[buffer->requested] += buffer->requested;
  for (const Buffer* buffer : buffers) {
    if (by_size[buffer->requested] >= by_size[found->requested]) found = buffer;
  }
  return *found;
}

LeakSite LeakRows::of_buffers(Buffers buffers) const {
  LeakSite site;
  const SiteKey& first = sites_[buffers.front()->site].key;
  site.allocator = first.allocator;
  site.kind = first.kind;
  std::set<KernelId> listed;
  for (const Buffer* buffer : buffers) {
    const SiteKey& key = sites_[buffer->site].key;
    if (key.kind != SiteKind::kUnnamed) site.kind = key.kind;
    if (listed.insert(key.kernel).second) site.kernels.push_back(key.kernel);
  }
  site.bytes = total_bytes(buffers);
  site.buffers = std::move(buffers);
  // Unnamed sizes have no first name, so the one that holds the most stands for them.
  if (site.kind == SiteKind::kUnnamed && site.kernels.size() > 1) {
    const auto typical = std::ranges::find(site.kernels, sites_[site.typical().site].key.kernel);
    std::rotate(site.kernels.begin(), typical, typical + 1);
  }
  return site;
}

LeakSite LeakRows::of_suspect(const Suspect& suspect) const {
  const Growth& growth = suspect.growth;
  const Climb& climb = growth.climb;
  const double unit = bytes_per_unit(growth, suspect.pile) * padding_factor(suspect.pile);
  LeakSite site = of_buffers(suspect.pile);
  const Bytes most_held = std::max(site.bytes, suspect.held.highest(0, clock_.size()));
  if (site.kernels.size() > 1) site.grouped_by = suspect.grouped_by;
  site.reason = reason_for(suspect);
  site.loop = clock_.loop();
  site.gains_buffers = growth.gains_buffers;
  // A rise shows as the next step begins.
  site.evidence = {.since_step = clock_.number_of(climb.start - 1),
                   .last_rise_step = clock_.number_of(climb.last_rise - 1),
                   .rises = climb.rises,
                   .rise = to_bytes(unit * static_cast<double>(climb.gain), most_held),
                   .period = climb.period};
  if (!clock_.counts_steps() || !growth.is_sure) return site;

  site.bytes_per_step = to_bytes(climb.per_step * unit, most_held);
  if (!site.evidence.since_step) return site;
  site.released_at_step = release_step(site, growth);
  for (const Series::Point& point : suspect.held.points_in(0, clock_.size())) {
    // What a step begins with, the one before has left.
    set_level(site, clock_.number_of(std::max<int64_t>(point.step - 1, 0)).value_or(0), point.value);
  }
  return site;
}

// Frees at exit are no release: the program must have gone on to do something else.
std::optional<int64_t> LeakRows::release_step(const LeakSite& site, const Growth& growth) const {
  if (growth.steps < clock_.size() && !growth.ends_at_failure) return clock_.number_of(growth.steps - 1);
  const Buffer& middle = *site.buffers[site.buffers.size() / 2];
  const bool went_on = middle.freed != kNever && middle.freed_span + 1 < steps_.spans.size();
  if (!went_on || site.buffers.size() == 1) return std::nullopt;
  return steps_.number_at(middle.freed_span, middle.freed);
}

LeakSite LeakRows::of_rest(Buffers buffers, bool is_hand_over) const {
  LeakSite site = of_buffers(std::move(buffers));
  if (!clock_.can_judge()) {
    site.reason = Reason::kTooShortToTell;
  } else if (piles_up_after_the_steps(site.buffers)) {
    site.reason = Reason::kAfterLastStep;
  } else {
    if (is_hand_over) site.reason = Reason::kHandOver;
    site.bytes_per_step = 0;
    site.evidence = evidence_of_level(clock_.levels_of(sites_[site.buffers.back()->site].histories));
  }
  return site;
}

Evidence LeakRows::evidence_of_level(const Levels& levels) const {
  Evidence evidence{.since_step = clock_.number_of(levels.requested.top_step(kWarmUpSteps, clock_.size()))};
  const int64_t fullest = levels.buffers.top_step(kWarmUpSteps, clock_.size());
  const Bytes rise = levels.requested.lowest(fullest, clock_.size()) - levels.requested.at(kWarmUpSteps);
  if (rise <= 0) return evidence;
  evidence.rise = rise;
  evidence.last_rise_step = clock_.number_of(fullest);
  return evidence;
}

LeakSite LeakRows::of_equal_rises(Buffers buffers) const {
  LeakSite site = of_buffers(std::move(buffers));
  site.reason = Reason::kEqualRises;
  site.evidence = {.since_step = steps_.number_at(site.buffers.front()->owner, site.buffers.front()->born),
                   .last_rise_step = steps_.number_at(site.buffers.back()->owner, site.buffers.back()->born),
                   .rises = std::ssize(site.buffers),
                   .rise = site.bytes};
  Bytes level = 0;
  for (const Buffer* buffer : site.buffers) {
    level += buffer->bytes;
    set_level(site, steps_.number_at(buffer->owner, buffer->born).value_or(0), level);
  }
  return site;
}

bool LeakRows::is_in_phase(const Buffer& buffer) const {
  const Phases& phases = steps_.phases;
  if (steps_.source != StepSource::kAgentLoop) return false;
  const Phase& phase = phases[phases.at(buffer.owner)];
  return !phase.rounds.empty();
}

LeakSite LeakRows::of_late_pile(Buffers buffers) const {
  LeakSite site = of_buffers(std::move(buffers));
  if (site.kernels.size() > 1) site.grouped_by = GroupedBy::kAllocator;
  site.reason = Reason::kAfterLastStep;
  return site;
}

// Calls that follow the last step may be a leak of their own, or a prediction that gathers its results.
bool LeakRows::piles_up_after_the_steps(const Buffers& buffers) const {
  if (!clock_.counts_steps()) return false;
  std::set<SpanIndex> calls;
  for (const Buffer* buffer : buffers) {
    const bool is_late = buffer->owner > steps_.list.back().span && !is_in_phase(*buffer);
    if (is_late && buffer->special_step_id == 0) calls.insert(buffer->owner);
  }
  return calls.size() >= kStepsForVerdict;
}

}  // namespace mlog
