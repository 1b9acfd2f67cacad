#include "record/held_trace.h"

#include <algorithm>
#include <map>
#include <utility>

namespace mlog {

void HeldTrace::add(const Record& record) {
  Entry& entry = entries_.emplace_back(
      Entry{record, record.kind == RecordKind::kTraceAllocation, record.kind == RecordKind::kTraceFree});
  if (entry.waits) entry.id = pool(record.allocator).note_allocation(record.address, record.requested_bytes);
}

void HeldTrace::add(Notice notice) {
  const bool waits = std::holds_alternative<Failure>(notice);
  const Record place{.thread = entries_.empty() ? 0 : entries_.back().record.thread};
  entries_.push_back({.record = place, .waits = waits, .notice = std::make_unique<Notice>(std::move(notice))});
}

std::vector<Failure*> HeldTrace::add_call(const Record& begin, std::span<Claim> claims) {
  std::vector<Failure*> dumps;
  std::map<std::pair<std::string_view, Bytes>, std::vector<Claim*>> wanted;
  for (Claim& claim : claims) wanted[{claim.naming.allocator, claim.bytes}].push_back(&claim);
  // From the end, since a compilation or an unseen transfer may have come before.
  auto first = entries_.end();
  for (auto entry = entries_.end(); entry != entries_.begin();) {
    if (!is_of_call_on(begin.thread, *--entry)) continue;
    first = entry;
    entry->waits = false;
    entry->record.thread = begin.thread;
    if (entry->notice) dumps.push_back(&std::get<Failure>(*entry->notice));
    std::vector<Claim*>& alike = wanted[{entry->record.allocator, entry->record.requested_bytes}];
    if (alike.empty()) continue;
    Claim& claim = *alike.back();
    claim.found = entry->id;
    claim.naming.address = entry->record.address;
    if (!claim.naming.name.empty()) entries_.insert(std::next(entry), {claim.naming});
    alike.pop_back();
  }
  // XLA's trials of its kernels may set the peak, and the agent names the variables only after the program's first
  // call.
  entries_.insert(first, {.record = begin, .is_in_doubt = claims.empty() && first != entries_.end()});
  if (first != entries_.end()) calling_threads_.insert(begin.thread);
  return dumps;
}

// With several devices, threads of JAX's own allocate for the call. One that makes calls itself is in one of those.
bool HeldTrace::is_of_call_on(uint32_t thread, Entry& entry) const {
  // By then that thread's call has failed, or was not seen.
  constexpr int kMostCallsPassed = 16;
  if (!entry.waits) return false;
  return entry.record.thread == thread || !calling_threads_.contains(entry.record.thread) ||
         ++entry.calls_passed > kMostCallsPassed;
}

void HeldTrace::pass(Until until) {
  // XLA may try thousands of kernels as it compiles. More than this is not of one call.
  constexpr size_t kMostHeld = 200'000;
  for (; !entries_.empty(); entries_.pop_front()) {
    Entry& entry = entries_.front();
    const bool stays = entry.waits || (until == Until::kDoubt && entry.is_in_doubt);
    if (stays && until != Until::kEnd && entries_.size() <= kMostHeld) break;
    if (entry.notice) {
      deliver();
      next_.on_notice(std::move(*entry.notice));
    } else {
      pass_record(entry);
    }
  }
  deliver();
}

void HeldTrace::pass_record(const Entry& entry) {
  const Record& record = entry.record;
  if (record.kind == RecordKind::kTraceFree) {
    using enum JaxPool::Freer;
    const JaxPool::Freer freer = calling_threads_.contains(record.thread) ? kCaller : kOtherThread;
    if (const auto free = pool(record.allocator).free(record.requested_bytes, freer)) pass_free(*free, record);
    return;
  }
  if (record.kind == RecordKind::kTraceAllocation) {
    const JaxPool::Maker maker = entry.waits ? JaxPool::Maker::kUnknown : JaxPool::Maker::kCall;
    for (const JaxPool::Free& free : pool(record.allocator).allocate(entry.id, maker)) pass_free(free, record);
  } else if (record.kind == RecordKind::kOpEnd) {
    for (auto& [name, each] : pools_) each.end_call();
  }
  out_.push_back(record);
}

// As with TensorFlow, a record with the buffer's id comes before the trace's free.
void HeldTrace::pass_free(const JaxPool::Free& free, const Record& cause) {
  Record record{.kind = RecordKind::kTensorDeallocation,
                .thread = cause.thread,
                .allocation_id = free.id,
                .time_micros = cause.time_micros,
                .allocator = cause.allocator};
  if (free.id != 0) out_.push_back(record);
  record.kind = RecordKind::kTraceFree;
  record.allocation_id = 0;
  record.requested_bytes = free.bytes;
  out_.push_back(record);
}

void HeldTrace::deliver() {
  if (!out_.empty()) next_.on_records(out_);
  out_.clear();
}

}  // namespace mlog
