#include "base/sizes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {

Bytes to_size(double bytes) { return std::llround(std::clamp(bytes, 0.0, static_cast<double>(kMaxBytes))); }

std::string format_size(Bytes bytes) {
  constexpr std::array<std::string_view, 6> kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes > -kKiB && bytes < kKiB) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / kKiB;
  size_t unit = 0;
  for (; std::abs(value) >= 1023.5; ++unit) value /= kKiB;
  int decimals = 0;
  if (std::abs(value) < 9.995) {
    decimals = 2;
  } else if (std::abs(value) < 99.95) {
    decimals = 1;
  }
  return fmt::format("{:.{}f} {}", value, decimals, kUnits.at(unit));
}

std::string format_size_change(Bytes bytes) {
  if (bytes > 0) return "+" + format_size(bytes);
  return format_size(bytes);
}

std::string format_exact_size(Bytes bytes) {
  if (bytes < kKiB) return format_size(bytes);
  return fmt::format("{} ({} bytes)", format_size(bytes), with_commas(bytes));
}

std::optional<Bytes> parse_size(std::string_view text) {
  static const Pattern size_pattern(R"(^\s*(\d{0,19})(?:\.(\d{1,9}))?\s*(?:([kmgtp])(ib|i|b)?|b|bytes?)?\s*$)");
  const std::string lower = lowercase(text);
  const auto parts = size_pattern.groups<4>(lower);
  if (!parts) return std::nullopt;
  const auto [whole, fraction, prefix, suffix] = *parts;
  if (whole.empty() && fraction.empty()) return std::nullopt;

  // Wide integers keep "0.1 GB" exact, where a double would be a byte off.
  __extension__ using Wide = unsigned __int128;
  Wide value = 0;
  const std::string digits = std::string(whole).append(fraction);
  for (const char digit : digits) value = value * 10 + static_cast<Wide>(digit - '0');
  Wide divisor = 1;
  for (size_t i = 0; i < fraction.size(); ++i) divisor *= 10;
  size_t power = 0;
  if (!prefix.empty()) power = std::string_view("kmgtp").find(prefix) + 1;
  const Wide base = suffix == "b" ? 1000 : 1024;
  for (size_t i = 0; i < power && value / divisor <= kMaxBytes; ++i) value *= base;
  if (value / divisor > kMaxBytes || (power == 0 && value % divisor != 0)) return std::nullopt;
  return static_cast<Bytes>(value / divisor);
}

}  // namespace mlog
