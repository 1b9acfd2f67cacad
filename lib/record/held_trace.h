// Holds a GPU's trace back until the agent has said whose its allocations are, and which arrays have gone. The agent
// sees a call of JAX's only once it is over, and the replay must hear of the call, and of the step that it begins,
// first. The trace keeps its order.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "model/notice.h"
#include "model/record.h"
#include "record/jax_pool.h"

namespace mlog {

class HeldTrace {
 public:
  // An allocation that a call is known to have made.
  struct Claim {
    Bytes bytes = 0;
    Record naming;  // It has the allocator. It follows the allocation, unless it has no name.
    JaxPool::Id found = 0;
  };

  explicit HeldTrace(RecordSink& next) : next_(next) {}

  // The names must last, in all of these.
  JaxPool& pool(std::string_view allocator) { return pools_[allocator]; }
  void add(const Record& record);
  // For what the allocator prints in the middle of a call, which keeps its place.
  void add(Notice notice);
  // Gives the allocations since the thread's last call to this one. Those of one size go to the claims in their order.
  // Returns the dumps among them, which stay in place until they are passed on.
  std::vector<Failure*> add_call(const Record& begin, std::span<Claim> claims);
  // Whether the latest record is the thread's.
  bool ends_with(uint32_t thread) const { return !entries_.empty() && entries_.back().record.thread == thread; }

  // Passes on what precedes the first allocation that still waits.
  void pass_settled() { pass(Until::kWaitingAllocation); }
  // The same, but it also stops at a free, and at a compilation. The agent has yet to tell of those.
  void pass_certain() { pass(Until::kDoubt); }
  void pass_all() { pass(Until::kEnd); }

 private:
  enum class Until : uint8_t { kDoubt, kWaitingAllocation, kEnd };

  struct Entry {
    Record record;
    bool waits = false;
    bool is_in_doubt = false;
    int calls_passed = 0;  // Of other threads.
    JaxPool::Id id = 0;
    std::unique_ptr<Notice> notice{};  // In place of the record.
  };

  bool is_of_call_on(uint32_t thread, Entry& entry) const;
  void pass(Until until);
  void pass_record(const Entry& entry);
  void pass_free(const JaxPool::Free& free, const Record& cause);
  void deliver();

  RecordSink& next_;
  std::list<Entry> entries_;
  std::set<uint32_t> calling_threads_;
  std::map<std::string_view, JaxPool> pools_;
  std::vector<Record> out_;
};

}  // namespace mlog
