#include "base/string_table.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mlog {

size_t StringTable::Hash::operator()(std::string_view text) const { return XXH3_64bits(text.data(), text.size()); }

[[gnu::flatten]] void StringTable::look_up(std::string_view text) {
  auto entry = numbers_.find(text);
  if (entry == numbers_.end()) {
    const uint32_t number = size();
    entry = numbers_.emplace(strings_.emplace_back(text), number).first;
  }
  last_text_ = entry->first;
  last_number_ = entry->second;
}

}  // namespace mlog
