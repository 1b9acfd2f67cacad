// Holds a GPU's trace back until the agent has said whose its allocations are. The agent sees a call of JAX's only once
// it is over, and the replay must hear of the call, and of the step that it begins, first. The trace keeps its order.
#pragma once

#include <cstdint>
#include <list>
#include <set>
#include <span>
#include <vector>

#include "model/record.h"

namespace mlog {

class HeldTrace {
 public:
  // An allocation that a call is known to have made.
  struct Claim {
    Bytes bytes = 0;
    Record naming;  // It has the allocator, and gets the address. It follows the allocation, unless it has no name.
  };

  // The record's names must last.
  void add(const Record& record) { entries_.push_back({record, record.kind == RecordKind::kTraceAllocation}); }
  // Gives the allocations since the thread's last call to this one. Those of one size go to the claims in their order.
  void add_call(const Record& begin, std::span<Claim> claims);
  // Whether the latest record is the thread's.
  bool ends_with(uint32_t thread) const { return !entries_.empty() && entries_.back().record.thread == thread; }

  // Moves out what precedes the first allocation that still waits, or else everything.
  void take_settled(std::vector<Record>& out);
  void take_all(std::vector<Record>& out);

 private:
  struct Entry {
    Record record;
    bool waits = false;
    int calls_passed = 0;  // Of other threads.
  };

  bool is_of_call_on(uint32_t thread, Entry& entry) const;

  std::list<Entry> entries_;
  std::set<uint32_t> calling_threads_;
};

}  // namespace mlog
