// Regular expressions. RE2 is kept behind this, since its header is slow to compile and its API has changed.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace re2 {
class RE2;
}

namespace mlog {

// A regular expression that runs in linear time, whatever the user or the log supplies.
class Pattern {
 public:
  // Throws Error when the expression is not valid.
  explicit Pattern(const std::string& expression);

  const std::string& expression() const;
  bool found_in(std::string_view text) const { return search(text, {}); }
  // The first match.
  std::optional<std::string_view> find(std::string_view text) const;
  // In `with`, \1 stands for the first group.
  std::string replace_all(std::string_view text, std::string_view with) const;

  // The first N capture groups of the first match. A group that took no part, or does not exist, is empty.
  template <size_t N>
  std::optional<std::array<std::string_view, N>> groups(std::string_view text) const {
    static_assert(N <= kMaxGroups);
    std::array<std::string_view, N> found;
    if (!search(text, found)) return std::nullopt;
    return found;
  }

 private:
  static constexpr size_t kMaxGroups = 8;
  bool search(std::string_view text, std::span<std::string_view> groups) const;

  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace mlog
