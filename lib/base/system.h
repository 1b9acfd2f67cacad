// The environment, and threads.
#pragma once

#include <cstdlib>
#include <functional>
#include <string_view>

namespace mlog {

// Empty if it is not set.
inline std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return {};
  return value;
}

// Runs `work`, which must not throw, on this thread and up to `threads - 1` others, and waits for all.
void run_on_threads(unsigned threads, const std::function<void()>& work);

// Calls `work` with each index below `count`, on up to `threads` threads. Rethrows the error of the lowest index.
void in_parallel(size_t count, unsigned threads, const std::function<void(size_t)>& work);

}  // namespace mlog
