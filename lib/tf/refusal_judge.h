// With its trace on, the allocator prints its whole dump also when it refuses scratch memory that a kernel can do
// without. This tells those dumps from the failures, by what follows each.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/record.h"

namespace mlog {

// The allocator says "this is not a failure" only this many times in a process.
constexpr int64_t kMostReassurances = 10;
// While an error travels up to Python, other threads still allocate, but not this much.
constexpr int64_t kAllocationsOfAJobThatGoesOn = 100;

class RefusalJudge {
 public:
  void on_records(const RecordCounts& counts);
  void note_times(std::span<const Record> records);
  // Where records are left out, the time until the next is no wait.
  void forget_times();
  // Dumps count from 0.
  void on_dump();
  void on_reassurance();
  void note_trace() { is_traced_ = true; }

  // Of a dump that no error follows.
  bool is_refusal(size_t dump, bool job_failed) const;
  bool was_reassured(size_t dump) const { return dumps_[dump].reassured; }
  size_t dump_count() const { return dumps_.size(); }

 private:
  struct Dump {
    int64_t allocations_before = 0;
    bool reassured = false;
    bool past_reassurances = false;
    bool has_waited = false;
  };

  void give_reassurance_to_last_dump();

  std::vector<Dump> dumps_;
  int64_t reassurances_ = 0;
  bool reassurance_waits_ = false;  // For its dump, which a reader delivers only once it has seen what follows.
  int64_t allocations_ = 0;         // Counted only after the first dump.
  bool is_traced_ = false;
  int64_t last_traced_at_ = 0;  // In microseconds.
  bool follows_dump_ = false;   // No line of the trace has come since the last.
};

}  // namespace mlog
