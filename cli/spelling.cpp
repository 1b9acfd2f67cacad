#include "spelling.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace mlog {
namespace {

// Two swapped letters count as two. With more, a short name is near to most others.
constexpr size_t kMostTypos = 2;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      size_t replaced = diagonal;
      if (letter != b[i - 1]) ++replaced;
      diagonal = std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1, replaced}));
    }
  }
  return row.back();
}

size_t count_typos(std::string_view typed, std::string_view name) {
  if (name.starts_with(typed)) return 1;
  return edit_distance(typed, name);
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& known) {
  const auto typos = [&](const std::string& name) { return count_typos(typed, name); };
  const auto closest = std::ranges::min_element(known, {}, typos);
  if (closest == known.end() || typos(*closest) > kMostTypos) return "";
  return fmt::format(" Did you mean {}?", *closest);
}

}  // namespace mlog
