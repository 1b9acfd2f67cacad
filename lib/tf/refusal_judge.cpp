#include "tf/refusal_judge.h"

#include <algorithm>
#include <chrono>

#include "tf/log_topics.h"

namespace mlog {

void RefusalJudge::on_records(const RecordCounts& counts) {
  if (reassurance_waits_) give_reassurance_to_last_dump();
  if (dumps_.empty()) return;
  allocations_ += counts.traced_allocations;
  if (allocations_ > 0) is_traced_ = true;
}

// JAX goes on after a failure, until the job asks for a result. Only the allocator's wait shows that it was one.
void RefusalJudge::note_times(std::span<const Record> records) {
  const auto is_traced = [](const Record& record) { return family_of(record.kind) == RecordFamily::kTrace; };
  if (follows_dump_) {
    const auto next = std::ranges::find_if(records, is_traced);
    follows_dump_ = next == records.end();
    if (!follows_dump_ && last_traced_at_ > 0 && next->time_micros > last_traced_at_)
      dumps_.back().has_waited = std::chrono::microseconds(next->time_micros - last_traced_at_) >= kWaitOfRealFailure;
  }
  // A line of the trace is followed by no more records than this that name its buffer.
  constexpr size_t kMostNamings = 3;
  for (const Record& record : records.last(std::min(records.size(), kMostNamings + 1))) {
    if (is_traced(record)) last_traced_at_ = record.time_micros;
  }
}

void RefusalJudge::forget_times() {
  follows_dump_ = false;
  last_traced_at_ = 0;
}

void RefusalJudge::on_dump() {
  follows_dump_ = true;
  dumps_.push_back({.allocations_before = allocations_,
                    .reassured = reassurance_waits_,
                    .past_reassurances = reassurances_ >= kMostReassurances});
  reassurance_waits_ = false;
}

void RefusalJudge::on_reassurance() {
  if (reassurance_waits_) give_reassurance_to_last_dump();
  ++reassurances_;
  reassurance_waits_ = true;
}

void RefusalJudge::give_reassurance_to_last_dump() {
  if (!dumps_.empty()) dumps_.back().reassured = true;
  reassurance_waits_ = false;
}

bool RefusalJudge::is_refusal(size_t dump, bool job_failed) const {
  const Dump& seen = dumps_[dump];
  if (!is_traced_) return false;
  if (seen.reassured) return true;
  if (!seen.past_reassurances || seen.has_waited) return false;
  const int64_t allocations_after = allocations_ - seen.allocations_before;
  if (job_failed && dump + 1 == dumps_.size()) return allocations_after >= kAllocationsOfAJobThatGoesOn;
  return allocations_after > 0;
}

}  // namespace mlog
