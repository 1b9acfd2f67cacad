#include "replay/events/run_splitter.h"

#include <algorithm>
#include <utility>

#include "tf/kernels.h"

namespace mlog {
namespace {

// Threads log ids out of order, but seldom by more than this.
constexpr int64_t kNearbyIds = 64;
// How long a doubt may last: enough ids to show a counter, but not a whole log without any.
constexpr size_t kAllocationsToSettle = 12;
constexpr size_t kMaxHeldEvents = 4096;
// Two ids in order may be chance.
constexpr int64_t kFewestIds = 3;
// A writer that reuses its ids in each step has shown that by then.
constexpr int64_t kStepsToTrustIds = 8;

bool draws_id(const Event& event) { return event.is_allocation_record() && event.id > 0; }

bool counts_up(const std::vector<int64_t>& ids) {
  // Threads swap a neighbouring pair now and then.
  constexpr size_t kIdsForEachSwap = 5;
  size_t swaps = 0;
  for (size_t i = 1; i < ids.size(); ++i) {
    if (ids[i] <= ids[i - 1]) ++swaps;
  }
  return swaps <= ids.size() / kIdsForEachSwap;
}

}  // namespace

[[gnu::noinline]] void RunSplitter::push(const Event& event) {
  if (event.kind == RecordKind::kTraceCreation) {
    // A process makes its allocators before it uses them. JAX makes two of one name.
    finish();
    if (at_or_add(counters_, event.allocator).created && seen_.allocations) begin_next_run();
    counters_[event.allocator.index].created = true;
    forward(event);
    return;
  }
  forward_or_hold(event);
  if (held_allocations_ == kAllocationsToSettle || held_.size() == kMaxHeldEvents) settle();
}

bool RunSplitter::lets_through(const Event& event) {
  if (event.kind == RecordKind::kTraceCreation || !held_.empty() || suggests_next_run(event)) return false;
  note(event);
  return true;
}

bool RunSplitter::end_run() {
  if (!seen_.events) return false;
  forget_run();
  return true;
}

void RunSplitter::forward_or_hold(const Event& event) {
  if (held_.empty() && !suggests_next_run(event)) return forward(event);
  held_.push_back(event);
  if (draws_id(event)) ++held_allocations_;
}

bool RunSplitter::suggests_next_run(const Event& event) {
  if (event.kind == RecordKind::kStep) return event.step_id == kFirstSessionStepId && seen_.first_step_announced;
  if (!draws_id(event)) return false;
  const Counter& counter = at_or_add(counters_, event.allocator);
  if (counter.allocations < kFewestIds || event.id - counter.lowest > kNearbyIds) return false;
  return event.id <= counter.lowest || counter.highest - event.id > kNearbyIds || recent_ids_.contains(event);
}

bool RunSplitter::confirms_next_run() const {
  const bool steps_start_again = held_.front().kind == RecordKind::kStep;
  const auto first = std::ranges::find_if(held_, draws_id);
  if (first == held_.end() || first->allocator.index >= counters_.size()) {
    return steps_start_again && seen_.highest_step > 1;
  }
  const Counter& counter = counters_[first->allocator.index];
  if (steps_start_again) return first->id <= counter.highest;

  // Someone's own writer may use the same ids in each step, or give the weights high ones.
  const auto stepped =
      std::ranges::find_if(held_, [](const Event& event) { return event.step_id >= kFirstSessionStepId; });
  const bool steps_go_back = stepped != held_.end() && stepped->step_id < seen_.highest_step;
  const bool ids_are_trusted = seen_.special_step_ids || seen_.steps >= kStepsToTrustIds;
  if (seen_.repeated_ids >= kFewestIds || !(steps_go_back || ids_are_trusted)) return false;

  std::vector<int64_t> ids;
  for (const Event& event : held_) {
    if (draws_id(event) && event.allocator == first->allocator) ids.push_back(event.id);
  }
  if (std::ssize(ids) < kFewestIds) return false;
  if (ids.back() < counter.lowest && counter.allocations < std::ssize(ids)) return false;
  return std::max({ids[0], ids[1], ids[2]}) <= counter.highest && counts_up(ids);
}

// The rest of what was held is looked at again, since it may hold the start of yet another run.
void RunSplitter::settle() {
  if (confirms_next_run()) begin_next_run();
  std::vector<Event> held;
  held.swap(held_);
  held_allocations_ = 0;
  bool past_first_id = false;
  for (const Event& event : held) {
    if (past_first_id) {
      forward_or_hold(event);
    } else {
      forward(event);
      past_first_id = draws_id(event);
    }
  }
}

void RunSplitter::finish() {
  while (!held_.empty()) settle();
}

void RunSplitter::begin_next_run() {
  forget_run();
  next_begins_run_ = true;
}

void RunSplitter::forget_run() {
  for (Counter& counter : counters_) counter = {.highest_in_last_run = counter.highest};
  earlier_regions_ = std::exchange(regions_, {});
  recent_ids_.forget_all();
  seen_ = {};
}

void RunSplitter::forward(const Event& event) {
  note(event);
  settled_.push_back(event);
  settled_.back().begins_run = std::exchange(next_begins_run_, false);
}

void RunSplitter::note(const Event& event) {
  if (draws_id(event)) count_id(event);
  if (event.kind == RecordKind::kTraceRegion || event.kind == RecordKind::kTraceAllocation) note_addresses(event);
  if (event.kind == RecordKind::kStep && event.step_id == kFirstSessionStepId) seen_.first_step_announced = true;
  if (event.kind != RecordKind::kStepBoundary) seen_.highest_step = std::max(seen_.highest_step, event.step_id);
  seen_.events = true;
}

void RunSplitter::note_addresses(const Event& event) {
  if (event.kind == RecordKind::kTraceRegion) return regions_.add(event.address, event.bytes);
  is_traced_ = true;
  seen_.allocations = true;
  if (!earlier_regions_.empty() && earlier_regions_.end_at(event.address) && !regions_.end_at(event.address))
    earlier_run_resumed_ = true;
}

void RunSplitter::count_id(const Event& event) {
  Counter& counter = at_or_add(counters_, event.allocator);
  const bool far_behind = counter.highest - event.id > RecentIds::kRemembered;
  if (far_behind || recent_ids_.contains(event)) {
    ++repeated_ids_;
    ++seen_.repeated_ids;
  }
  recent_ids_.add(event);
  seen_.allocations = true;
  if (is_special_step_id(event.step_id)) seen_.special_step_ids = true;
  if (event.step_id != seen_.last_step_id) ++seen_.steps;
  seen_.last_step_id = event.step_id;

  if (counter.resumes_last_run(event.id)) earlier_run_resumed_ = true;
  if (counter.allocations == 0 || event.id < counter.lowest) counter.lowest = event.id;
  counter.highest = std::max(counter.highest, event.id);
  ++counter.allocations;
  ++allocations_;
}

// The id is just past the last run's highest, and too far ahead of this run's to be its own.
bool RunSplitter::Counter::resumes_last_run(int64_t id) const {
  if (highest_in_last_run == 0 || allocations == 0) return false;
  const int64_t past_last_run = id - highest_in_last_run;
  return past_last_run > 0 && past_last_run <= kNearbyIds / 4 && id - highest > 2 * kNearbyIds;
}

bool RunSplitter::sees_several_processes(int64_t collisions) const {
  // In a short log, a handful of repeats tell if they are a twentieth of all. One collision may be a lost free.
  constexpr int64_t kFewestRepeats = 4;
  constexpr int64_t kAllocationsForEachRepeat = 20;
  constexpr int64_t kFewestCollisions = 2;
  if (earlier_run_resumed_) return true;
  const bool repeats_are_frequent =
      repeated_ids_ >= kFewestRepeats && repeated_ids_ * kAllocationsForEachRepeat >= allocations_;
  // A trace tells buffers apart by address, so their ids never collide. But only a real allocator writes one.
  const bool repeats_are_no_reuse = collisions >= kFewestCollisions || is_traced_;
  return (repeated_ids_ >= kNearbyIds || repeats_are_frequent) && repeats_are_no_reuse;
}

}  // namespace mlog
