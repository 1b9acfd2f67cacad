// Amounts of memory: their type, their limit, and how people read and write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlog {

using Bytes = int64_t;

constexpr Bytes kKiB = 1024;
constexpr Bytes kMiB = 1024 * kKiB;

// No size, and no sum of sizes, may pass this. Adding or doubling two such figures cannot overflow.
constexpr Bytes kMaxBytes = Bytes{1} << 60;

constexpr bool is_valid_size(Bytes bytes) { return bytes >= 0 && bytes <= kMaxBytes; }

// An estimate, rounded and brought within those bounds.
Bytes to_size(double bytes);

// Three significant digits: "512 B", "64.0 KiB", "9.41 GiB".
std::string format_size(Bytes bytes);
// The same with a sign: "+64.0 KiB".
std::string format_size_change(Bytes bytes);
// "64.0 KiB (65,536 bytes)".
std::string format_exact_size(Bytes bytes);

// Reads "8GiB", "512 MB", "1.5g" or "4096". KB and MB are powers of 1000; KiB and a lone K are powers of 1024.
std::optional<Bytes> parse_size(std::string_view text);

}  // namespace mlog
