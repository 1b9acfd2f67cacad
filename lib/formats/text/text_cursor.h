#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/text.h"

namespace mlog {

// Scans one line. This is the innermost loop of reading text, so it compares and converts a word at a time.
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

  template <size_t N>
  [[gnu::always_inline]] bool take(const char (&literal)[N]) {  // NOLINT(*-avoid-c-arrays): the length is the point.
    if (size() < N - 1 || !equal<N - 1>(at_, literal)) return false;
    at_ += N - 1;
    return true;
  }

  // Stops before the first of these, or at the end.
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

 private:
  template <typename Word>
  [[gnu::always_inline]] static Word load(const char* bytes) {
    Word word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // The compiler would call memcmp in every branch that it takes for cold.
  template <size_t N>
  [[gnu::always_inline]] static bool equal(const char* a, const char* b) {
    if constexpr (N > 8) {
      constexpr size_t kNext = std::min<size_t>(N - 8, 8);
      return equal<8>(a, b) && equal<N - kNext>(a + kNext, b + kNext);
    } else if constexpr (N == 8) {
      return load<uint64_t>(a) == load<uint64_t>(b);
    } else if constexpr (N >= 4) {
      return load<uint32_t>(a) == load<uint32_t>(b) && load<uint32_t>(a + N - 4) == load<uint32_t>(b + N - 4);
    } else {
      return a[0] == b[0] && a[N / 2] == b[N / 2] && a[N - 1] == b[N - 1];
    }
  }

  // Wraps around past 19 digits.
  uint64_t take_digits() {
    static constexpr std::array<uint64_t, 9> kPowersOfTen{1,       10,        100,        1'000,      10'000,
                                                          100'000, 1'000'000, 10'000'000, 100'000'000};
    uint64_t number = 0;
    while (std::endian::native == std::endian::little && size() >= 8) {
      uint64_t digits = load<uint64_t>(at_) ^ 0x3030303030303030;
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

}  // namespace mlog
