#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>

#include "base/pattern.h"

namespace mlog {
namespace {

constexpr std::string_view kReplacement = "\uFFFD";
constexpr int32_t kReplacementCode = 0xFFFD;

struct Character {
  int32_t code;
  std::string_view bytes;  // Always valid UTF-8.
};

// Removes one character from `text`, which is not empty, or one byte that belongs to none.
Character take_character(std::string_view& text) {
  int32_t code = 0;
  const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  if (length <= 0) {
    text.remove_prefix(1);
    return {kReplacementCode, kReplacement};
  }
  const std::string_view bytes = text.substr(0, static_cast<size_t>(length));
  text.remove_prefix(bytes.size());
  return {code, bytes};
}

// Removes what a reader sees as one character from `text`, which is not empty, and returns its width.
size_t take_grapheme(std::string_view& text) {
  // A terminal draws a joined emoji, or a syllable of several letters, as one wide character.
  constexpr int kWidest = 2;
  int32_t previous = take_character(text).code;
  int width = utf8proc_charwidth(previous);
  int32_t state = 0;
  for (std::string_view rest = text; !rest.empty(); text = rest) {
    const int32_t next = take_character(rest).code;
    if (utf8proc_grapheme_break_stateful(previous, next, &state)) break;
    width = std::min(width + utf8proc_charwidth(next), kWidest);
    previous = next;
  }
  return static_cast<size_t>(width);
}

bool steers_terminal(int32_t code) {
  const bool control = code < 0x20 || (code >= 0x7F && code <= 0x9F);
  const bool breaks_or_turns_line = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  const bool illegal_in_xml = code == 0xFFFE || code == 0xFFFF;
  return control || breaks_or_turns_line || illegal_in_xml;
}

// Nearly every name is, and a listing may have millions.
bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return is_printable_ascii(c); });
}

}  // namespace

int64_t count_any_of(std::string_view text, std::string_view characters) {
  int64_t count = 0;
  for (const char character : characters) count += std::ranges::count(text, character);
  return count;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  const size_t first_digit = text.find_first_not_of('-');
  for (size_t end = text.size(); end > first_digit + 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string count_of(int64_t count, std::string_view noun) {
  if (count == 1) return fmt::format("1 {}", noun);
  return fmt::format("{} {}s", with_commas(count), noun);
}

std::string joined(std::span<const std::string> items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

std::string list_some(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return joined(items, ", ");
  return fmt::format("{} and {} more", joined(items.first(most), ", "), items.size() - most);
}

std::string in_brackets(std::span<const int64_t> numbers) { return fmt::format("[{}]", fmt::join(numbers, ", ")); }

std::string shell_word(std::string_view word) {
  static const Pattern plain(R"(^[\w./:=+@%,-]+$)");
  if (plain.found_in(word)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) {
    if (c == '\'') {
      quoted += "'\\''";
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

std::string valid_utf8(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string result;
  while (!text.empty()) result += take_character(text).bytes;
  return result;
}

std::string printable(std::string_view text) {
  if (is_plain_ascii(text)) return std::string(text);
  std::string result;
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    if (!steers_terminal(code)) {
      result += bytes;
    } else if (code < 0x100) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += fmt::format("\\u{:04x}", code);
    }
  }
  return result;
}

size_t display_width(std::string_view text) {
  if (is_plain_ascii(text)) return text.size();
  size_t width = 0;
  while (!text.empty()) width += take_grapheme(text);
  return width;
}

// The end of a name says the most, so the start gets a third of the room.
std::string shorten(std::string_view text, size_t width) { return shorten(text, width, width / 3); }

std::string shorten(std::string_view text, size_t width, size_t room_for_start) {
  size_t tail_width = display_width(text);
  if (tail_width <= width) return std::string(text);

  size_t head_width = 0;
  std::string_view tail = text;
  for (std::string_view rest = text; !rest.empty(); tail = rest) {
    const size_t next = take_grapheme(rest);
    if (head_width + next > room_for_start) break;
    head_width += next;
  }
  const std::string_view head = text.substr(0, text.size() - tail.size());
  tail_width -= head_width;
  while (!tail.empty() && head_width + 1 + tail_width > width) tail_width -= take_grapheme(tail);
  return fmt::format("{}…{}", head, tail);
}

}  // namespace mlog
