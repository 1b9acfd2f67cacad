#pragma once

#include <cstdint>
#include <map>

namespace mlog {

// The trace has no ids, but the allocator gives them out in order, so they can be counted. A thread may write its line
// well after it drew its id, and a record then shows that the count is behind.
class IdCount {
 public:
  // A larger difference between a record and the count is no slow thread: the count itself is off.
  static constexpr int64_t kLost = 256;

  // For the next line of the trace. Both take 0 where the log has no thread ids.
  int64_t next(uint32_t thread);
  // A record has `real`, which the count has not reached, for the buffer that was given `counted`.
  void run_ahead(int64_t counted, int64_t real, uint32_t thread);
  void restart_at(int64_t id);

  int64_t last() const { return last_; }

 private:
  int64_t last_ = 0;
  // Without threads: the ids that records claimed, each with the one that is given out in its place.
  std::map<int64_t, int64_t> traded_;
  // With them: the ids that were passed over, each with the thread that is known not to have it.
  std::map<int64_t, uint32_t> passed_over_;
};

}  // namespace mlog
