#pragma once

#include <vector>

#include "base/containers.h"
#include "replay/event.h"

namespace mlog {

// The allocation ids of the last few thousand events, in fixed memory: a newer id takes an older one's slot.
class RecentIds {
 public:
  static constexpr int64_t kRemembered = 4096;

  bool contains(const Event& event) const { return slots_[fingerprint(event) % kRemembered] == fingerprint(event); }
  void add(const Event& event) { slots_[fingerprint(event) % kRemembered] = fingerprint(event); }
  // A new salt does it without touching the slots, as a log may hold very many runs.
  void forget_all() { salt_ += uint64_t{1} << 32; }

 private:
  uint64_t fingerprint(const Event& event) const {
    return static_cast<uint64_t>(event.id) + (salt_ + event.allocator.index) * kOddMultiplier;
  }

  std::vector<uint64_t> slots_ = std::vector<uint64_t>(kRemembered);
  uint64_t salt_ = 0;
};

}  // namespace mlog
