#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/pattern.h"

namespace mlog {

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

std::string list_some(std::span<const std::string> items, size_t most) {
  if (items.size() <= most) return fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.first(most), ", "), items.size() - most);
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

}  // namespace mlog
