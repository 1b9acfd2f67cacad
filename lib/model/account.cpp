#include "model/account.h"

namespace mlog {

std::optional<Bytes> Account::known_peak() const {
  if (!has_buffers) return std::nullopt;
  return peak.bytes;
}

std::optional<Bytes> Account::reported_peak_bytes() const {
  if (!reported_peak) return std::nullopt;
  return reported_peak->bytes;
}

std::optional<AllocatorId> Accounts::find(std::string_view name, const Names& names) const {
  for (const AllocatorId allocator : reported) {
    if (names[allocator] == name) return allocator;
  }
  return std::nullopt;
}

std::vector<std::string> Accounts::list_names(const Names& names) const {
  std::vector<std::string> list;
  list.reserve(reported.size());
  for (const AllocatorId allocator : reported) list.push_back(names[allocator]);
  return list;
}

}  // namespace mlog
