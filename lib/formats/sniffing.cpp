#include "formats/sniffing.h"

#include <algorithm>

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

}  // namespace mlog
