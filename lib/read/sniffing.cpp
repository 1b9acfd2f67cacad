#include "read/sniffing.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace mlog {

bool looks_like_text(std::string_view head) {
  // Binary data shows itself well within this.
  constexpr size_t kSample = 4096;
  return std::ranges::none_of(head.substr(0, kSample), [](char c) {
    return static_cast<uint8_t>(c) < ' ' && !is_one_of(c, "\a\b\t\n\f\r\x1b");
  });
}

bool looks_like_name(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_printable_ascii); }

std::optional<std::string_view> describe_foreign_format(std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSignatures{{
      {"\xfd\x37zXZ", "compressed with xz; unpack it first"},
      {"BZh", "compressed with bzip2; unpack it first"},
      {"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"},
      {"PK\x03\x04", "a zip archive; unpack it first"},
      {"\x89PNG", "a PNG image"},
      {"%PDF", "a PDF document"},
      {"\177ELF", "a program"},
  }};
  for (const auto& [signature, description] : kSignatures) {
    if (head.starts_with(signature)) return description;
  }
  constexpr size_t kFirstEventSize = 64;
  if (contains(head.substr(0, kFirstEventSize), "brain.Event")) {
    return "a TensorBoard event file; memlog reads the *.xplane.pb beside it";
  }
  if (looks_like_text(head)) return std::nullopt;
  return "binary data in some other format";
}

}  // namespace mlog
