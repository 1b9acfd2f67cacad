#pragma once

#include <sys/types.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "base/hash_map.h"

namespace mlog {

// Finds the process of the job that a thread id in a log line belongs to.
class ThreadMap {
 public:
  // A worker whose launcher has ended is no descendant any more, but has this variable, with our pid as its value.
  static constexpr const char* kVariable = "MEMLOG_RECORDER_PID";

  // Nothing for a thread that ended before it could be asked about, or that runs in a container or on another host.
  std::optional<pid_t> process_of(pid_t thread);

 private:
  using Clock = std::chrono::steady_clock;
  struct Known {
    std::optional<pid_t> process;
    Clock::time_point asked;
  };

  bool belongs_to_job(pid_t process);

  IntegerMap<pid_t, Known> threads_;
  std::map<pid_t, bool> in_job_;
};

}  // namespace mlog
