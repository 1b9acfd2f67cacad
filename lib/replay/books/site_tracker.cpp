#include "replay/books/site_tracker.h"

namespace mlog {

SiteIndex SiteTracker::site_of(const SiteKey& key) {
  const auto [entry, added] = by_key_.try_emplace(key, static_cast<SiteIndex>(by_key_.size()));
  if (added) sites_.push_back({key});
  return entry->second;
}

void SiteTracker::add(const Buffer& buffer, Time now) {
  TrackedSite& site = touch(buffer.site);
  site.held += buffer.bytes;
  site.requested += buffer.requested;
  ++site.buffers;
  if (site.held > site.peak) {
    site.peak = site.held;
    site.peak_time = now;
  }
}

void SiteTracker::remove(const Buffer& buffer) {
  TrackedSite& site = touch(buffer.site);
  site.held -= buffer.bytes;
  site.requested -= buffer.requested;
  --site.buffers;
}

SiteTracker::TrackedSite& SiteTracker::touch(SiteIndex index) {
  TrackedSite& site = sites_[index];
  if (!site.changed) changed_.push_back(index);
  site.changed = true;
  return site;
}

void SiteTracker::record_levels(SpanIndex span) {
  ++tick_;
  for (const SiteIndex index : changed_) {
    TrackedSite& site = sites_[index];
    site.history.record({span, tick_, site.requested, site.held, site.buffers});
    site.changed = false;
  }
  changed_.clear();
}

std::deque<Site> SiteTracker::finish() {
  by_key_ = {};
  std::deque<Site> finished;
  // One at a time, so that a million sites are not held twice.
  for (; !sites_.empty(); sites_.pop_front()) {
    TrackedSite& site = sites_.front();
    finished.push_back({site.key, site.peak_time, site.history.finish(tick_)});
  }
  return finished;
}

}  // namespace mlog
