// Follows a process's RSS from outside while its agent cannot: inside one long op, or in code that runs none. A job
// that is killed there has no later sample to show what it took.
#pragma once

#include <chrono>
#include <optional>

#include "model/notice.h"
#include "record/processes.h"

namespace mlog {

class RssWatch {
 public:
  using Clock = std::chrono::steady_clock;

  void on_agents_sample(Bytes own, Clock::time_point now);
  // What there is to tell of it, if anything.
  std::optional<AgentFact> look(const Rss& rss, Clock::time_point now);

  bool is_due(Clock::time_point now) const { return now >= due_; }
  bool is_rising() const { return is_rising_; }

 private:
  void begin_at(Bytes own, Clock::time_point now);

  std::optional<Bytes> start_;
  Bytes highest_ = 0;
  bool is_rising_ = false;
  Clock::time_point rose_at_;
  Clock::time_point due_;
};

}  // namespace mlog
