// Telling a format from its first bytes. All the binary formats can begin with 0x0A, as a blank line does, so each
// reader checks its own by structure.
#pragma once

#include <cstdint>
#include <string_view>

namespace mlog {

// Least like first.
enum class Likeness : uint8_t {
  kNo,
  kLastResort,  // Anything can be searched for lines.
  kPossible,    // It begins as the format would, but too little of it shows to be sure.
  kLikely,      // It parses, in a format that much else would parse in too.
  kCertain,
};

bool looks_like_text(std::string_view head);
bool looks_like_name(std::string_view text);

}  // namespace mlog
