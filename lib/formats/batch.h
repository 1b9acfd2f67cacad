#pragma once

#include <algorithm>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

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
    if (next_ == end_) move_shape_to_more_room();
    *next_++ = size;
  }
  std::span<const int64_t> end_shape() const { return {shape_, next_}; }

 private:
  [[gnu::noinline]] void move_shape_to_more_room() {
    const size_t room = 1024 + 2 * end_shape().size();
    auto* moved = static_cast<int64_t*>(memory_.allocate(room * sizeof(int64_t), alignof(int64_t)));
    next_ = std::copy(shape_, next_, moved);
    shape_ = moved;
    end_ = moved + room;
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

  // Copying a blank is faster than the string instruction that compilers clear a record with.
  [[gnu::flatten]] Record& add_record() { return records.emplace_back(blank); }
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

}  // namespace mlog
