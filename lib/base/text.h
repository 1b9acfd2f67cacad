// Small helpers for parsing text and for wording it.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace mlog {

constexpr size_t kNotFound = std::string_view::npos;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != kNotFound; }
inline bool is_one_of(char c, std::string_view set) { return set.find(c) != kNotFound; }

// The whole of `text` as a number; nothing when it is not one or does not fit.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Removes the text up to the first `separator`, and that too, from `text`, and returns it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

int64_t count_any_of(std::string_view text, std::string_view characters);

// ASCII letters only.
std::string lowercase(std::string_view text);

std::string with_commas(int64_t number);
// "1 step", "1,200 steps".
std::string count_of(int64_t count, std::string_view noun);
// fmt::join, compiled once: it brings fmt's whole formatter into each unit that names it.
std::string joined(std::span<const std::string> items, std::string_view separator);
// "a, b, c and 5 more".
std::string list_some(std::span<const std::string> items, size_t most);
// "[64, 256]".
std::string in_brackets(std::span<const int64_t> numbers);
// Quoted only if a shell needs it.
std::string shell_word(std::string_view word);

// Text from a log may be any bytes. These make it safe to print, and measure it.

// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string valid_utf8(std::string_view text);
// Valid UTF-8 in which control characters and direction overrides are spelled out, as \x1b.
std::string printable(std::string_view text);

// The terminal cells that printable text takes.
size_t display_width(std::string_view text);
// Cuts from the middle, where long names say least, and never parts a letter from its accents.
std::string shorten(std::string_view text, size_t width);
std::string shorten(std::string_view text, size_t width, size_t room_for_start);

}  // namespace mlog
