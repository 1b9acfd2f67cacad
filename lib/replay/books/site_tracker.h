#pragma once

#include <deque>
#include <vector>

#include "base/hash_map.h"
#include "model/buffer.h"
#include "replay/books/level_history.h"

namespace mlog {

// Numbers the sites, and keeps each one's highest point and its history.
class SiteTracker {
 public:
  SiteIndex site_of(const SiteKey& key);

  // The buffer must have its site.
  void add(const Buffer& buffer, Time now);
  void remove(const Buffer& buffer);
  // A span begins that could be a step.
  void record_levels(SpanIndex span);

  Time peak_time(SiteIndex site) const { return sites_[site].peak_time; }
  std::deque<Site> finish();

 private:
  struct TrackedSite {
    SiteKey key;
    bool changed = false;  // Since the last point of its history.
    Bytes held = 0;
    Bytes requested = 0;
    int64_t buffers = 0;
    Bytes peak = 0;
    Time peak_time = 0;
    LevelHistory history{};
  };

  struct KeyHash {
    size_t operator()(const SiteKey& key) const {
      const uint64_t in_code = pair_key(key.source.index, key.layer.index);
      return IntegerHash()(pair_key(key.allocator.index, key.kernel.index) ^ IntegerHash()(in_code));
    }
  };

  TrackedSite& touch(SiteIndex index);

  std::deque<TrackedSite> sites_;
  tsl::robin_map<SiteKey, SiteIndex, KeyHash> by_key_;
  std::vector<SiteIndex> changed_;
  uint32_t tick_ = 0;
};

}  // namespace mlog
