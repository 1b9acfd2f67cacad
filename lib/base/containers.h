// The containers that the replay spends its time in.
#pragma once

#include <tsl/robin_map.h>
#include <tsl/robin_set.h>

#include <cstdint>
#include <cstdlib>
#include <deque>
#include <memory>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace mlog {

// 2^64 over the golden ratio, which spreads neighbouring numbers far apart.
constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;

// Ids count up and addresses are aligned, so the standard identity hash would pile them into few buckets.
struct IntegerHash {
  template <typename Integer>
  size_t operator()(Integer key) const {
    uint64_t mixed = static_cast<uint64_t>(key) * kOddMultiplier;
    mixed = (mixed ^ (mixed >> 32)) * kOddMultiplier;
    return mixed ^ (mixed >> 32);
  }
};

// A flat map: inserting and erasing allocate nothing once it has grown.
template <typename Key, typename Value>
using IntegerMap = tsl::robin_map<Key, Value, IntegerHash>;
template <typename Key>
using IntegerSet = tsl::robin_set<Key, IntegerHash>;

// map[key], out of line.
template <typename Map>
[[gnu::noinline]] auto& add_entry(Map& map, typename Map::key_type key) {
  return map[key];
}

// map[key] for the replay's flattened loops, which would otherwise each get a copy of the code that inserts and
// rehashes.
template <typename Key, typename Value, typename Hash>
Value& at_or_add(tsl::robin_map<Key, Value, Hash>& map, std::type_identity_t<Key> key) {
  const auto found = map.find(key);
  return found == map.end() ? add_entry(map, key) : found.value();
}

constexpr uint64_t pair_key(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

// An array of plain data that never needs twice its size. A std::vector holds its old and its new memory while it
// grows; realloc remaps the pages of a large array, and copies nothing.
template <typename Item>
class GrowingArray {
  static_assert(std::is_trivially_copyable_v<Item>);

 public:
  GrowingArray() = default;
  GrowingArray(const GrowingArray& other) {
    resize(other.size_);
    std::uninitialized_copy(other.begin(), other.end(), begin());
  }
  GrowingArray& operator=(const GrowingArray&) = delete;
  GrowingArray(GrowingArray&& other) noexcept { *this = std::move(other); }
  GrowingArray& operator=(GrowingArray&& other) noexcept {
    items_ = std::move(other.items_);
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, 0);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Item* begin() { return items_.get(); }
  Item* end() { return begin() + size_; }
  const Item* begin() const { return items_.get(); }
  const Item* end() const { return begin() + size_; }
  Item& operator[](size_t index) { return begin()[index]; }
  const Item& operator[](size_t index) const { return begin()[index]; }

  // `item` must not be one of the array's own.
  void push_back(const Item& item) {
    if (size_ == capacity_) reserve(size_ + 1);
    std::construct_at(end(), item);
    ++size_;
  }
  // Items that this adds have no value yet, and take no memory until they get one.
  void resize(size_t size) {
    if (size > capacity_) reserve(size);
    size_ = size;
  }

 private:
  struct Free {
    void operator()(Item* items) const { std::free(items); }
  };

  [[gnu::noinline]] void reserve(size_t size) {
    const size_t capacity = size + size / 2;
    Item* old = items_.release();
    auto* grown = static_cast<Item*>(std::realloc(old, capacity * sizeof(Item)));
    if (grown == nullptr) {
      items_.reset(old);
      throw std::bad_alloc();
    }
    items_.reset(grown);
    capacity_ = capacity;
  }

  std::unique_ptr<Item, Free> items_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// A hash that stands for a text. Among a million texts, the chance that two share one is under one in thirty million.
using Fingerprint = uint64_t;
Fingerprint hash_text(std::string_view text);
inline Fingerprint fingerprint_of(std::string_view text) { return text.empty() ? 0 : hash_text(text); }

// Numbers each distinct string in order of first appearance. The empty string is 0.
class StringTable {
 public:
  StringTable() { intern({}); }
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  uint32_t intern(std::string_view text) { return intern(text, fingerprint_of(text)); }
  // Another thread may have worked out the fingerprint. A text that is known is then not even read.
  uint32_t intern(std::string_view text, Fingerprint fingerprint) {
    const auto known = numbers_.find(fingerprint);
    if (known == numbers_.end()) return add(text, fingerprint);
    return known->second;
  }

  const std::string& operator[](uint32_t number) const { return strings_[number]; }
  uint32_t size() const { return static_cast<uint32_t>(strings_.size()); }

 private:
  uint32_t add(std::string_view text, Fingerprint fingerprint);

  std::deque<std::string> strings_;
  tsl::robin_map<Fingerprint, uint32_t> numbers_;
};

// To sort or list items that are too large to copy.
template <typename Item>
std::vector<const Item*> pointers_to(std::span<const Item> items) {
  std::vector<const Item*> pointers;
  pointers.reserve(items.size());
  for (const Item& item : items) pointers.push_back(&item);
  return pointers;
}

}  // namespace mlog
