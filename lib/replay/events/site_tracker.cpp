#include "replay/events/site_tracker.h"

#include <algorithm>
#include <bit>

#include "model/steps.h"

namespace mlog {
namespace {

constexpr size_t kMaxPoints = 256;
// Thinning leaves at most two points a group, so this frees at least a quarter of the room.
constexpr uint32_t kThinnedGroups = 96;

bool same_level(const LevelPoint& a, const LevelPoint& b) {
  return a.requested == b.requested && a.buffers == b.buffers;
}

void thin(History& history, uint32_t last_tick) {
  history.thinned = true;
  std::vector<LevelPoint>& points = history.points;
  const uint32_t width = std::bit_ceil((points.back().tick - points.front().tick) / kThinnedGroups + 1);
  size_t kept = 0;
  for (size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    LevelPoint lowest = points[begin];
    const uint32_t group = lowest.tick / width;
    for (end = begin; end < points.size() && points[end].tick / width == group; ++end) lower_to(lowest, points[end]);
    // The group's last level still counts if it holds through a quiet time.
    const LevelPoint last = points[end - 1];
    uint32_t next_change = last_tick;
    if (end < points.size()) next_change = points[end].tick;
    const bool holds = next_change / width > group + 1;
    points[kept++] = lowest;
    if (holds && !same_level(last, lowest)) points[kept++] = last;
  }
  points.resize(kept);
}

}  // namespace

void lower_to(LevelPoint& point, const LevelPoint& other) {
  point.requested = std::min(point.requested, other.requested);
  point.held = std::min(point.held, other.held);
  point.buffers = std::min(point.buffers, other.buffers);
}

void record_level(History& history, const LevelPoint& point) {
  if (!history.points.empty() && history.points.back().place == point.place) history.points.pop_back();
  LevelPoint before;
  if (!history.points.empty()) before = history.points.back();
  if (same_level(point, before)) return;
  if (history.points.size() >= kMaxPoints) thin(history, UINT32_MAX);
  history.points.push_back(point);
}

void even_out(History& history, uint32_t last_tick) {
  if (history.thinned) thin(history, last_tick);
}

void join_pairs(History& history) {
  std::vector<LevelPoint> points;
  points.swap(history.points);
  LevelPoint before;
  for (size_t i = 0; i < points.size(); before = points[i++]) {
    LevelPoint joined = points[i];
    joined.place /= 2;
    const bool is_second_of_pair = points[i].place % 2 == 1;
    if (is_second_of_pair) {
      LevelPoint lower = joined;
      lower_to(lower, before);
      record_level(history, lower);
      ++joined.place;
    }
    record_level(history, joined);
  }
}

LevelTracker::Set LevelTracker::add_set() {
  sets_.push_back({});
  histories_.emplace_back();
  return static_cast<Set>(sets_.size() - 1);
}

Bytes LevelTracker::add(Set set, const Buffer& buffer) {
  Level& now = touch(set).now;
  now.requested += buffer.requested;
  now.held += buffer.bytes;
  ++now.buffers;
  return now.held;
}

void LevelTracker::remove(Set set, const Buffer& buffer, uint32_t life) {
  Tracked& tracked = touch(set);
  tracked.now.requested -= buffer.requested;
  tracked.now.held -= buffer.bytes;
  --tracked.now.buffers;
  // Otherwise it is being amended, and comes straight back.
  if (buffer.freed == kNever) return;
  if (tracked.now.requested < tracked.lowest.requested) tracked.lowest = tracked.now;
  const auto events = static_cast<uint32_t>(std::min<Time>(buffer.freed - buffer.born, UINT32_MAX));
  tracked.longest_life_in_events = std::max(tracked.longest_life_in_events, events);
  tracked.longest_life_in_spans = std::max(tracked.longest_life_in_spans, life);
}

[[gnu::noinline]] void LevelTracker::list_as_changed(Set set) {
  Tracked& tracked = sets_[set];
  changed_in_step_.push_back(set);
  if (!tracked.changed_in_stretch) changed_in_stretch_.push_back(set);
  tracked.changed_in_step = true;
  tracked.changed_in_stretch = true;
}

void LevelTracker::begin_step(SpanIndex span) {
  ++tick_;
  for (const Set set : changed_in_step_) {
    Tracked& tracked = sets_[set];
    History& history = histories_[set].by_step;
    record_level(history, {span, tick_, tracked.now.requested, tracked.now.held, tracked.now.buffers});
    history.longest_life = tracked.longest_life_in_spans;
    tracked.changed_in_step = false;
  }
  changed_in_step_.clear();
}

void LevelTracker::end_stretch(uint32_t stretch) {
  for (const Set set : changed_in_stretch_) {
    Tracked& tracked = sets_[set];
    History& history = histories_[set].by_stretch;
    record_level(history, {stretch, 0, tracked.lowest.requested, tracked.lowest.held, tracked.lowest.buffers});
    history.longest_life = tracked.longest_life_in_events;
    // A set that ends above its lowest level has another in the next stretch, even if nothing happens to it.
    tracked.changed_in_stretch = tracked.changed_in_step || tracked.now.requested != tracked.lowest.requested;
    tracked.lowest = tracked.now;
  }
  std::erase_if(changed_in_stretch_, [&](Set set) { return !sets_[set].changed_in_stretch; });
}

void LevelTracker::join_stretches() {
  for (Histories& histories : histories_) join_pairs(histories.by_stretch);
}

// One at a time, so that a million sets are not held twice.
Histories LevelTracker::take_next() {
  Histories histories = std::move(histories_.front());
  histories_.pop_front();
  even_out(histories.by_step, tick_);
  return histories;
}

SiteIndex SiteTracker::site_of(const SiteKey& key) {
  const auto known = by_key_.find(key);
  return known == by_key_.end() ? add_site(key) : known->second;
}

[[gnu::noinline]] SiteIndex SiteTracker::add_site(const SiteKey& key) {
  sites_.push_back({key});
  return by_key_[key] = site_levels_.add_set();
}

void SiteTracker::add(const Buffer& buffer, Time now) {
  TrackedSite& site = sites_[buffer.site];
  size_levels_.add(size_of(buffer, site), buffer);
  if (const Bytes held = site_levels_.add(buffer.site, buffer); held > site.peak) {
    site.peak = held;
    site.peak_time = now;
  }
}

void SiteTracker::remove(const Buffer& buffer) {
  const uint32_t life = span_numbers_.unmerged(buffer.freed_span) - span_numbers_.unmerged(buffer.owner);
  site_levels_.remove(buffer.site, buffer, life);
  size_levels_.remove(size_of(buffer, sites_[buffer.site]), buffer, life);
}

LevelTracker::Set SiteTracker::size_of(const Buffer& buffer, TrackedSite& site) {
  if (buffer.requested != site.last_requested) look_up_size(buffer, site);
  return site.last_size;
}

[[gnu::noinline]] void SiteTracker::look_up_size(const Buffer& buffer, TrackedSite& site) {
  site.last_requested = buffer.requested;
  site.last_size = set_of_size(buffer.allocator, size_band_of(buffer.requested));
}

LevelTracker::Set SiteTracker::set_of_size(AllocatorId allocator, SizeBand size) {
  const auto [entry, added] = size_by_key_.try_emplace(pair_key(allocator.index, size));
  if (added) {
    entry.value() = size_levels_.add_set();
    sizes_.emplace_back(allocator, size);
  }
  return entry->second;
}

[[gnu::noinline]] void SiteTracker::begin_step(SpanIndex span) {
  site_levels_.begin_step(span_numbers_.unmerged(span));
  size_levels_.begin_step(span_numbers_.unmerged(span));
}

// The run's length is not known ahead, so the stretches double in length whenever there are twice as many as needed.
[[gnu::noinline]] void SiteTracker::begin_stretch(Time now) {
  const auto ended = static_cast<uint32_t>(stretch_starts_.size() - 1);
  site_levels_.end_stretch(ended);
  size_levels_.end_stretch(ended);
  if (stretch_starts_.size() >= 2 * kStretchesForVerdict) {
    site_levels_.join_stretches();
    size_levels_.join_stretches();
    for (size_t i = 0; i < kStretchesForVerdict; ++i) stretch_starts_[i] = stretch_starts_[2 * i];
    stretch_starts_.resize(kStretchesForVerdict);
    stretch_length_ *= 2;
  }
  stretch_starts_.push_back(now);
  allocations_in_stretch_ = 0;
}

void SiteTracker::finish(Lifetimes& lifetimes) {
  by_key_ = {};
  lifetimes.sites.clear();
  for (const TrackedSite& site : sites_)
    lifetimes.sites.push_back({site.key, site.peak_time, site_levels_.take_next()});
  lifetimes.sizes.clear();
  for (const auto& size : sizes_) lifetimes.sizes[size] = size_levels_.take_next();
}

}  // namespace mlog
