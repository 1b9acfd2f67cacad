#pragma once

#include <algorithm>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "read/record.h"

namespace mlog {

// Holds the shapes and unescaped names that records point to. Clearing it keeps the memory.
class Arena {
 public:
  void clear() { memory_.release(); }

  std::string_view keep(std::string_view text) {
    const std::span<const char> kept = keep(std::span(text));
    return {kept.data(), kept.size()};
  }

  // A shape is built a dimension at a time.
  void begin_shape() { dimensions_.clear(); }
  void add_dimension(int64_t size) { dimensions_.push_back(size); }
  std::span<const int64_t> end_shape() { return keep(std::span<const int64_t>(dimensions_)); }

 private:
  template <typename Item>
  std::span<const Item> keep(std::span<const Item> items) {
    if (items.empty()) return {};
    auto* copy = static_cast<Item*>(memory_.allocate(items.size_bytes(), alignof(Item)));
    std::copy(items.begin(), items.end(), copy);
    return {copy, items.size()};
  }

  std::vector<char> first_block_ = std::vector<char>(128 * kKiB);
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size()};
  std::vector<int64_t> dimensions_;
};

// The records of one block, and between them the asides: whatever needs a look in file order.
template <typename Aside>
struct Batch {
  std::vector<Record> records;
  std::vector<std::pair<size_t, Aside>> asides;  // Each with the number of records before it.
  Arena arena;

  void clear() {
    records.clear();
    asides.clear();
    arena.clear();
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

}  // namespace mlog
