#include "read/failure/printed_numbers.h"

#include <cmath>

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {

int64_t printed_number(std::string_view digits) { return parse_integer<int64_t>(digits).value_or(-1); }

std::optional<Figure> printed_size(std::string_view text) {
  static const Pattern size(R"(^(\d+)(?:\.(\d{1,3}))?(?:([KMGTPE])iB|B)?$)");
  const auto parts = size.groups<3>(text);
  if (!parts) return std::nullopt;
  const auto [whole, fraction, prefix] = *parts;
  if (prefix.empty()) return Figure{printed_number(whole)};
  const double unit = std::pow(1024.0, static_cast<double>(std::string_view("KMGTPE").find(prefix) + 1));
  const double last_digit = unit / std::pow(10.0, static_cast<double>(fraction.size()));
  const double bytes = static_cast<double>(printed_number(std::string(whole).append(fraction))) * last_digit;
  if (bytes < 0 || bytes > static_cast<double>(kMaxBytes)) return Figure{-1};
  return Figure{std::llround(bytes), std::llround(last_digit / 2) + 1};
}

}  // namespace mlog
