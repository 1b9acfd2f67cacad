#include "formats/failure/printed_numbers.h"

#include <cmath>

#include "base/pattern.h"
#include "base/text.h"
#include "formats/text/line_prefix.h"

namespace mlog {

int64_t printed_number(std::string_view digits) { return parse_integer<int64_t>(digits).value_or(-1); }

std::optional<Figure> printed_size(std::string_view text) {
  static const Pattern size(R"(^(\d+)(?:\.(\d{0,3}))?\s*(?:([KMGTPE])(?:iB)?|B|bytes)?$)");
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

std::vector<int64_t> printed_dimensions(std::string_view text) {
  // XLA marks a dimension that is only a bound with "<=".
  static const Pattern not_of_a_number(R"([^\d,])");
  const std::string numbers = not_of_a_number.replace_all(text, "");
  std::vector<int64_t> dimensions;
  for (std::string_view rest = numbers; !rest.empty();) dimensions.push_back(printed_number(take_until(rest, ',')));
  return dimensions;
}

std::string quotation(std::string_view line) {
  constexpr size_t kLongestQuotation = 300;
  static const Pattern prefix(R"(^.*?\.(?:cc|h|py):\d+\]\s|^[\s>#]+)");
  line = without_transport_prefix(line);
  line.remove_prefix(prefix.find(line).value_or("").size());
  return shorten(trim(line), kLongestQuotation);
}

}  // namespace mlog
