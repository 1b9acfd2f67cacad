// Text for the code that runs inside a job, where there may be no C++ library.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace mlog {

// Unlike substr, these cannot throw.
constexpr std::string_view head_of(std::string_view text, size_t size) {
  return {text.data(), std::min(size, text.size())};
}
constexpr std::string_view tail_of(std::string_view text, size_t start) {
  text.remove_prefix(std::min(start, text.size()));
  return text;
}

// It has no destructor, which a thread's own would need that library for. It holds memory only until clear().
class HeldText {
 public:
  // False if there is no memory for it.
  bool append(std::string_view text) {
    if (size_ + text.size() > room_) {
      const size_t room = 2 * (size_ + text.size());
      void* larger = std::realloc(bytes_, room);
      if (larger == nullptr) return false;
      bytes_ = static_cast<char*>(larger);
      room_ = room;
    }
    std::copy_n(text.data(), text.size(), bytes_ + size_);
    size_ += text.size();
    return true;
  }
  std::string_view view() const { return {bytes_, size_}; }
  bool empty() const { return size_ == 0; }
  void clear() {
    std::free(bytes_);
    *this = {};
  }

 private:
  char* bytes_ = nullptr;
  size_t size_ = 0;
  size_t room_ = 0;
};

}  // namespace mlog
