// A position in one line. This is the innermost loop of reading text, so it searches and converts a word at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>
#include <type_traits>

#include "base/text.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace mlog {

class TextCursor {
 public:
  explicit TextCursor(std::string_view text) : at_(text.data()), end_(text.data() + text.size()) {}

  const char* position() const { return at_; }
  std::string_view rest() const { return {at_, size()}; }
  bool at_end() const { return at_ == end_; }
  bool next_is(char c) const { return !at_end() && *at_ == c; }

  void skip_spaces() {
    while (at_ != end_ && *at_ == ' ') ++at_;
  }

  template <typename Predicate>
  std::string_view take_while(Predicate matches) {
    const char* start = at_;
    while (at_ != end_ && matches(*at_)) ++at_;
    return {start, static_cast<size_t>(at_ - start)};
  }

  bool take(std::string_view literal) {
    // Unlike string_view's own comparison, this becomes a few loads once the literal is known.
    if (size() < literal.size() || std::memcmp(at_, literal.data(), literal.size()) != 0) return false;
    at_ += literal.size();
    return true;
  }

  bool take_last(std::string_view literal) { return take(literal) && at_end(); }

  // Stops before the first of these, or at the end. Without SSE2, a line takes a fifth longer.
  template <char... Stops>
  std::string_view take_up_to() {
    const char* start = at_;
#ifdef __SSE2__
    for (; size() >= sizeof(__m128i); at_ += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at_));
      const int found = (_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(Stops))) | ...);
      if (found == 0) continue;
      at_ += std::countr_zero(static_cast<unsigned>(found));
      return {start, static_cast<size_t>(at_ - start)};
    }
#endif
    take_while([](char c) { return ((c != Stops) && ...); });
    return {start, static_cast<size_t>(at_ - start)};
  }

  // False if there are no digits, or the number does not fit.
  template <typename Integer>
  bool take_integer(Integer& value) {
    const char* start = at_;
    const bool negative = std::is_signed_v<Integer> && take("-");
    const char* first_digit = at_;
    const uint64_t magnitude = take_digits();
    if (at_ - first_digit > std::numeric_limits<uint64_t>::digits10 ||
        magnitude > std::numeric_limits<Integer>::max()) {
      return std::from_chars(start, at_, value).ec == std::errc();
    }
    value = static_cast<Integer>(magnitude);
    if (negative) value = static_cast<Integer>(0 - magnitude);
    return at_ != first_digit;
  }

  // 0 if there are no digits, or the number does not fit.
  uint64_t take_hexadecimal() {
    uint64_t number = 0;
    at_ = std::from_chars(at_, end_, number, 16).ptr;
    return number;
  }

 private:
  // Wraps around past 19 digits. A digit at a time, a line of a memory record takes 9% longer.
  uint64_t take_digits() {
    static constexpr std::array<uint64_t, 9> kPowersOfTen{1,       10,        100,        1'000,      10'000,
                                                          100'000, 1'000'000, 10'000'000, 100'000'000};
    uint64_t number = 0;
    while (std::endian::native == std::endian::little && size() >= 8) {
      uint64_t digits = 0;
      std::memcpy(&digits, at_, sizeof digits);
      digits ^= 0x3030303030303030;
      const auto count =
          static_cast<size_t>(std::countr_zero(((digits + 0x7676767676767676) | digits) & 0x8080808080808080) / 8);
      if (count == 0) return number;
      digits <<= 8 * (8 - count);
      digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
      digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
      number = number * kPowersOfTen[count] + ((digits * 10'000 + (digits >> 32)) & 0xFFFFFFFF);
      if (count < 8) {
        at_ += count;
        return number;
      }
      at_ += 8;
    }
    for (; !at_end() && is_digit(*at_); ++at_) number = number * 10 + static_cast<uint64_t>(*at_ - '0');
    return number;
  }

  size_t size() const { return static_cast<size_t>(end_ - at_); }

  const char* at_;
  const char* end_;
};

// Newer protobuf puts "goo.gle/debugonly" or the like before a message's first field, to break parsers.
inline void skip_debug_marker(TextCursor& text) {
  if (!text.take("goo.gle/") && !text.take("go/")) return;
  text.take("debug");
  text.take_while([](char c) { return c >= 'a' && c <= 'z'; });
  text.skip_spaces();
}

}  // namespace mlog
