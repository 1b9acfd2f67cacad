#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mlog {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// The whole of `text` as a number; nothing when it is not one or does not fit.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// Removes the text up to the first `separator`, and that too, from `text`, and returns it.
std::string_view take_until(std::string_view& text, char separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

std::string with_commas(int64_t number);
// "1 step", "1,200 steps".
std::string count_of(int64_t count, std::string_view noun);
std::string join(std::span<const std::string> items, std::string_view separator);
// "a, b, c and 5 more".
std::string list_some(std::span<const std::string> items, size_t most);

// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);
// Valid UTF-8 in which control characters and direction overrides are spelled out, as \x1b.
std::string printable(std::string_view text);

}  // namespace mlog
