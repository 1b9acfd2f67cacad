#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>

#include "io/byte_source.h"

namespace mlog {

// One block of input. It grows for a long record, and touches only the memory that it reads into.
class BlockBuffer {
 public:
  static constexpr size_t kReadSize = 512 * kKiB;

  std::string_view bytes() const { return {data_.get(), size_}; }

  // Begins a block with what the one before it left over.
  void restart(std::string_view leftover) {
    if (capacity_ > 4 * kReadSize) *this = BlockBuffer();
    size_ = 0;
    reserve(leftover.size());
    size_ = leftover.copy(data_.get(), leftover.size());
  }

  // Returns the bytes added: none at the end of the input.
  std::string_view read_more(ByteSource& source) {
    reserve(size_ + kReadSize);
    const size_t added = source.read({data_.get() + size_, kReadSize});
    size_ += added;
    return bytes().substr(size_ - added);
  }

  // Shortens the block, and moves the rest to `leftover`.
  void split_at(size_t size, std::string& leftover) {
    leftover = bytes().substr(size);
    size_ = size;
  }

 private:
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };

  // realloc remaps a large buffer in place of copying it, so a long line never needs twice its size.
  void reserve(size_t size) {
    if (data_ && size <= capacity_) return;
    capacity_ = size + std::max(kReadSize / 8, size / 8);
    char* old = data_.release();
    char* grown = static_cast<char*>(std::realloc(old, capacity_));
    if (grown == nullptr) {
      data_.reset(old);
      throw std::bad_alloc();
    }
    data_.reset(grown);
  }

  std::unique_ptr<char, Free> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace mlog
