#include "record/held_trace.h"

#include <algorithm>
#include <map>
#include <utility>

namespace mlog {

void HeldTrace::add_call(const Record& begin, std::span<Claim> claims) {
  std::map<std::pair<std::string_view, Bytes>, std::vector<Record*>> wanted;
  for (Claim& claim : claims) wanted[{claim.naming.allocator, claim.bytes}].push_back(&claim.naming);
  // From the end, since a compilation or an unseen transfer may have come before.
  auto first = entries_.end();
  for (auto entry = entries_.end(); entry != entries_.begin();) {
    if (!is_of_call_on(begin.thread, *--entry)) continue;
    first = entry;
    entry->waits = false;
    entry->record.thread = begin.thread;
    std::vector<Record*>& alike = wanted[{entry->record.allocator, entry->record.requested_bytes}];
    if (alike.empty()) continue;
    alike.back()->address = entry->record.address;
    if (!alike.back()->name.empty()) entries_.insert(std::next(entry), {*alike.back()});
    alike.pop_back();
  }
  entries_.insert(first, {begin});
  if (first != entries_.end()) calling_threads_.insert(begin.thread);
}

// With several devices, threads of JAX's own allocate for the call. One that makes calls itself is in one of those.
bool HeldTrace::is_of_call_on(uint32_t thread, Entry& entry) const {
  // By then that thread's call has failed, or was not seen.
  constexpr int kMostCallsPassed = 16;
  if (!entry.waits) return false;
  return entry.record.thread == thread || !calling_threads_.contains(entry.record.thread) ||
         ++entry.calls_passed > kMostCallsPassed;
}

void HeldTrace::take_settled(std::vector<Record>& out) {
  // XLA may try thousands of kernels as it compiles. More than this is not of one call.
  constexpr size_t kMostHeld = 200'000;
  for (; !entries_.empty() && (!entries_.front().waits || entries_.size() > kMostHeld); entries_.pop_front()) {
    out.push_back(entries_.front().record);
  }
}

void HeldTrace::take_all(std::vector<Record>& out) {
  for (const Entry& entry : entries_) out.push_back(entry.record);
  entries_.clear();
}

}  // namespace mlog
