#pragma once

#include <functional>

namespace mlog {

// Runs `work`, which must not throw, on this thread and up to `threads - 1` others, and waits for all.
void run_on_threads(unsigned threads, const std::function<void()>& work);

// Calls `work` with each index below `count`, on up to `threads` threads. Rethrows the error of the lowest index.
void in_parallel(size_t count, unsigned threads, const std::function<void(size_t)>& work);

}  // namespace mlog
