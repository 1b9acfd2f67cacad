#pragma once

#include <sys/types.h>

#include <chrono>
#include <span>

namespace mlog {

// A process that still has the job's standard error after the command itself has ended.
struct Straggler {
  pid_t pid;
  bool runs_tensorflow;
  bool is_python;
};

// Whether to go on recording for their sake. `quiet` is the time since the command ended, or anything was recorded.
bool is_worth_waiting_for(std::span<const Straggler> stragglers, std::chrono::steady_clock::duration quiet);

}  // namespace mlog
