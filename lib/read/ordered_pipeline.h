#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>

#include "base/threads.h"

namespace mlog {

// Runs three stages over a sequence of blocks. Each thread takes one block through all three, so the
// block stays in that core's cache:
//   bool fill(Block&)     one thread at a time; false when the input has ended
//   void decode(Block&)   in parallel
//   bool deliver(Block&)  one at a time, in the order of filling; false to stop
// The order is fixed, so the result does not depend on the number of threads.
template <typename Stages>
class OrderedPipeline {
 public:
  explicit OrderedPipeline(Stages& stages) : stages_(stages) {}

  void run(unsigned threads) {
    run_on_threads(threads, [this] { work(); });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void work() {
    try {
      typename Stages::Block block;
      for (uint64_t ticket = 0; fill(block, ticket);) {
        stages_.decode(block);
        if (!await_turn(ticket)) return;
        const bool more = stages_.deliver(block);
        update([&] {
          stopped_ = stopped_ || !more;
          ++delivered_;
        });
      }
    } catch (...) {
      update([&] {
        if (!error_) error_ = std::current_exception();
        stopped_ = true;
      });
    }
  }

  bool fill(typename Stages::Block& block, uint64_t& ticket) {
    const std::scoped_lock lock(fill_mutex_);
    ticket = filled_++;
    return !stopped_ && stages_.fill(block);
  }

  bool await_turn(uint64_t ticket) {
    std::unique_lock lock(turn_mutex_);
    turn_changed_.wait(lock, [&] { return stopped_ || delivered_ == ticket; });
    return !stopped_;
  }

  template <typename Change>
  void update(Change change) {
    {
      const std::scoped_lock lock(turn_mutex_);
      change();
    }
    turn_changed_.notify_all();
  }

  Stages& stages_;
  std::mutex fill_mutex_;
  uint64_t filled_ = 0;
  std::mutex turn_mutex_;
  std::condition_variable turn_changed_;
  uint64_t delivered_ = 0;
  std::atomic<bool> stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace mlog
