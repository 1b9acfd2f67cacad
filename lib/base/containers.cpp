#include "base/containers.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mlog {

Fingerprint hash_text(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

uint32_t StringTable::add(std::string_view text, Fingerprint fingerprint) {
  const uint32_t number = size();
  strings_.emplace_back(text);
  numbers_.emplace(fingerprint, number);
  return number;
}

}  // namespace mlog
