#pragma once

#include <tsl/robin_map.h>

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace mlog {

// Numbers each distinct string in order of first appearance. The empty string is 0.
class StringTable {
 public:
  StringTable() { look_up({}); }
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  uint32_t intern(std::string_view text) {
    // A log repeats itself: one allocator for thousands of records, one kernel for an allocation and its output.
    if (text != last_text_) look_up(text);
    return last_number_;
  }

  const std::string& operator[](uint32_t number) const { return strings_[number]; }
  uint32_t size() const { return static_cast<uint32_t>(strings_.size()); }

 private:
  struct Hash {
    size_t operator()(std::string_view text) const;
  };

  void look_up(std::string_view text);

  std::deque<std::string> strings_;
  tsl::robin_map<std::string_view, uint32_t, Hash> numbers_;
  std::string_view last_text_;
  uint32_t last_number_ = 0;
};

}  // namespace mlog
