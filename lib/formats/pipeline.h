// Reading on several threads. The input is cut into blocks, which are decoded in parallel into batches of records, and
// those are delivered in the order of the file.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory_resource>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "base/system.h"
#include "formats/limits.h"
#include "model/record.h"

namespace mlog {

// Holds the shapes and unescaped names that records point to. Clearing it keeps the memory.
class Arena {
 public:
  void clear() {
    memory_.release();
    shape_ = nullptr;
    next_ = nullptr;
    end_ = nullptr;
  }

  std::string_view keep(std::string_view text) {
    char* copy = static_cast<char*>(memory_.allocate(text.size() + 1, 1));
    return {copy, text.copy(copy, text.size())};
  }

  // A shape is built in place, a dimension at a time.
  void begin_shape() { shape_ = next_; }
  void add_dimension(int64_t size) {
    check_dimensions(next_ - shape_ + 1);
    if (next_ == end_) move_shape_to_more_room();
    *next_++ = size;
  }
  std::span<const int64_t> end_shape() const { return {shape_, next_}; }

 private:
  void move_shape_to_more_room() {
    constexpr size_t kRoom = 4 * kMostDimensions;
    auto* moved = static_cast<int64_t*>(memory_.allocate(kRoom * sizeof(int64_t), alignof(int64_t)));
    next_ = std::copy(shape_, next_, moved);
    shape_ = moved;
    end_ = moved + kRoom;
  }

  std::vector<char> first_block_ = std::vector<char>(128 * kKiB);
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
  int64_t* shape_ = nullptr;
  int64_t* next_ = nullptr;
  int64_t* end_ = nullptr;
};

// The records of one block, and between them the asides: whatever needs a look in file order.
template <typename Aside>
struct Batch {
  std::vector<Record> records;
  std::vector<std::pair<size_t, Aside>> asides;  // Each with the number of records before it.
  Arena arena;
  Record blank;

  void clear() {
    records.clear();
    asides.clear();
    arena.clear();
  }

  // Compilers clear a record with a string instruction, which costs a line 12% more than copying a blank.
  Record& add_record() {
    // The thread that delivered this memory still has it. Between distant cores, waiting for each line of it would
    // cost a tenth of the time.
    constexpr size_t kAhead = 24;
    constexpr size_t kCacheLine = 64;
    if (records.size() + kAhead < records.capacity()) {
      const auto* later = reinterpret_cast<const char*>(records.data() + records.size() + kAhead);
      for (size_t at = 0; at < sizeof(Record); at += kCacheLine) __builtin_prefetch(later + at, 1);
    }
    return records.emplace_back(blank);
  }
  void add_aside(Aside aside) { asides.emplace_back(records.size(), aside); }

  template <typename OnRecords, typename OnAside>
  void visit(OnRecords on_records, OnAside on_aside) {
    size_t done = 0;
    for (const auto& [position, aside] : asides) {
      if (position > done) on_records(std::span(records).subspan(done, position - done));
      done = position;
      on_aside(aside);
    }
    if (records.size() > done) on_records(std::span(records).subspan(done));
  }
};

// Runs three stages over a sequence of blocks:
//   bool fill(Block&)     one thread at a time; false when the input has ended
//   void decode(Block&)   in parallel, on the thread that filled the block
//   bool deliver(Block&)  in the order of filling; false to stop
// A block that is_large() is delivered before the next is filled, so that only one at a time takes up memory.
// Only the calling thread delivers, so what it builds up stays in one core's cache. It decodes too when it has nothing
// to deliver. The order is fixed, so the result does not depend on the number of threads.
template <typename Stages>
class OrderedPipeline {
 public:
  OrderedPipeline(Stages& stages, unsigned threads)
      : stages_(stages), threads_(threads), ring_(1 + kBlocksForEachHelper * (threads - 1)) {}

  void run() {
    run_on_threads(threads_,
                   [this, caller = std::this_thread::get_id()] { work(std::this_thread::get_id() == caller); });
    if (error_) std::rethrow_exception(error_);
  }

 private:
  // With fewer, a helper has to wait whenever the caller decodes a block itself.
  static constexpr size_t kBlocksForEachHelper = 4;

  struct Place {
    std::optional<typename Stages::Block> block;  // Made when it is first needed.
    bool is_decoded = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  void work(bool delivers) {
    Lock lock(mutex_);
    try {
      while (!stopped_ && !(input_has_ended_ && delivered_ == filled_)) {
        if (delivers && place_of(delivered_).is_decoded) {
          deliver_next(lock);
        } else if (!input_has_ended_ && !is_filling_ && !holds_large_block_ && filled_ - delivered_ < ring_.size()) {
          decode_next(lock);
        } else {
          changed_.wait(lock);
        }
      }
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      if (!error_) error_ = std::current_exception();
      stopped_ = true;
      changed_.notify_all();
    }
  }

  void decode_next(Lock& lock) {
    Place& place = place_of(filled_);
    is_filling_ = true;
    lock.unlock();
    if (!place.block) place.block.emplace();
    const bool has_input = stages_.fill(*place.block);
    lock.lock();
    is_filling_ = false;
    input_has_ended_ = !has_input;
    holds_large_block_ = has_input && place.block->is_large();
    changed_.notify_all();
    if (!has_input) return;

    ++filled_;
    lock.unlock();
    stages_.decode(*place.block);
    lock.lock();
    place.is_decoded = true;
    changed_.notify_all();
  }

  void deliver_next(Lock& lock) {
    Place& place = place_of(delivered_);
    lock.unlock();
    const bool wants_more = stages_.deliver(*place.block);
    const bool was_large = place.block->is_large();
    if (was_large) place.block.reset();
    lock.lock();
    if (was_large) holds_large_block_ = false;
    if (!wants_more) stopped_ = true;
    place.is_decoded = false;
    ++delivered_;
    changed_.notify_all();
  }

  Place& place_of(uint64_t block) { return ring_[block % ring_.size()]; }

  Stages& stages_;
  unsigned threads_;
  std::mutex mutex_;  // For all that follows, but for what is in a block.
  std::condition_variable changed_;
  std::vector<Place> ring_;
  uint64_t filled_ = 0;
  uint64_t delivered_ = 0;
  bool is_filling_ = false;
  bool holds_large_block_ = false;
  bool input_has_ended_ = false;
  bool stopped_ = false;
  std::exception_ptr error_;
};

}  // namespace mlog
