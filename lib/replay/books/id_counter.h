#pragma once

#include <algorithm>

#include "model/account.h"

namespace mlog {

// Takes the census of one allocator's ids.
class IdCounter {
 public:
  void count_allocated(int64_t id) {
    if (!count_seen(id)) return;
    if (census_.lowest == 0 || id < census_.lowest) census_.lowest = id;
  }

  void count_inferred(int64_t id) {
    if (count_seen(id)) ++census_.inferred;
  }

  // `kernel_bytes` is what a kernel allocated in that record.
  void count_without_id(Bytes kernel_bytes = 0) {
    ++census_.without_id;
    census_.kernel_bytes_without_id += kernel_bytes;
  }

  void count_unmatched_free() { ++census_.unmatched_frees; }
  void count_collision() { ++census_.collisions; }

  const IdCensus& census() const { return census_; }

 private:
  // People who number buffers by hand give each step a block of a hundred, and begin it at 0 or 1.
  static constexpr int64_t kRoundBlock = 100;

  // Returns false for a key that the trace merger made up.
  bool count_seen(int64_t id) {
    if (id < 0) return false;
    ++census_.seen;
    if (id - 1 == previous_) {
      ++census_.consecutive;
    } else if (id % kRoundBlock <= 1) {
      ++census_.round_jumps;
    }
    previous_ = id;
    census_.highest = std::max(census_.highest, id);
    return true;
  }

  IdCensus census_;
  int64_t previous_ = 0;
};

}  // namespace mlog
