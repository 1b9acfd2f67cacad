#include "replay/run_splitter.h"

#include <algorithm>

namespace mlog {
namespace {

// Threads log ids out of order, but seldom by more than this.
constexpr int64_t kNearby = 64;
constexpr size_t kAllocationsToSettle = 12;
constexpr size_t kMaxHeldEvents = 4096;
constexpr int64_t kFewestIds = 3;
constexpr int64_t kStepsToTrustIds = 8;

bool draws_id(const Event& event) { return event.is_allocation_record() && event.id > 0; }

uint64_t fingerprint(const Event& event, uint64_t salt) {
  return static_cast<uint64_t>(event.id) + (salt + index(event.allocator)) * 0x9E3779B97F4A7C15;
}

bool counts_up(const std::vector<int64_t>& ids) {
  size_t steps_back = 0;
  for (size_t i = 1; i < ids.size(); ++i) steps_back += static_cast<size_t>(ids[i] <= ids[i - 1]);
  return steps_back <= ids.size() / 5;
}

}  // namespace

void RunSplitter::push(const Event& event) {
  if (event.kind == EventKind::kCaptureStart || event.kind == EventKind::kTraceCreation) {
    finish();
    if (event.kind == EventKind::kCaptureStart ? seen_.events : grown_to(counters_, event.allocator).created)
      begin_next_run();
    forward(event);
    return;
  }
  route(event);
  if (held_allocations_ == kAllocationsToSettle || held_.size() == kMaxHeldEvents) settle();
}

void RunSplitter::route(const Event& event) {
  if (held_.empty() && !suggests_next_run(event)) return forward(event);
  held_.push_back(event);
  held_allocations_ += static_cast<size_t>(draws_id(event));
}

bool RunSplitter::suggests_next_run(const Event& event) {
  if (event.kind == EventKind::kStep) return event.step_id == 1 && seen_.first_step_announced;
  if (!draws_id(event)) return false;
  const Counter& counter = grown_to(counters_, event.allocator);
  if (counter.allocations < kFewestIds || event.id - counter.lowest > kNearby) return false;
  return event.id <= counter.lowest || counter.highest - event.id > kNearby ||
         recent_slot(event) == fingerprint(event, run_salt_);
}

bool RunSplitter::confirms_next_run() const {
  const bool steps_start_again = held_.front().kind == EventKind::kStep;
  const auto first = std::ranges::find_if(held_, draws_id);
  if (first == held_.end() || index(first->allocator) >= counters_.size())
    return steps_start_again && seen_.highest_step > 1;
  const int64_t highest = counters_[index(first->allocator)].highest;
  if (steps_start_again) return first->id <= highest;

  // Someone's own writer may use the same ids in each step, or give the weights high ones.
  const auto stepped = std::ranges::find_if(held_, [](const Event& event) { return event.step_id > 0; });
  const bool steps_go_back = stepped != held_.end() && stepped->step_id < seen_.highest_step;
  const bool long_enough = seen_.special_step_ids || seen_.steps >= kStepsToTrustIds;
  if (seen_.repeated_ids >= kFewestIds || !(steps_go_back || long_enough)) return false;

  std::vector<int64_t> ids;
  for (const Event& event : held_) {
    if (draws_id(event) && event.allocator == first->allocator) ids.push_back(event.id);
  }
  const Counter& counter = counters_[index(first->allocator)];
  if (ids.back() < counter.lowest && counter.allocations < std::ssize(ids)) return false;
  return std::ssize(ids) >= kFewestIds && std::max({ids[0], ids[1], ids[2]}) <= highest && counts_up(ids);
}

// The rest of what was held is looked at again, since it may hold the start of yet another run.
void RunSplitter::settle() {
  if (confirms_next_run()) begin_next_run();
  std::vector<Event> held;
  held.swap(held_);
  held_allocations_ = 0;
  bool decided = true;
  for (const Event& event : held) {
    decided ? forward(event) : route(event);
    decided = decided && !draws_id(event);
  }
}

void RunSplitter::finish() {
  while (!held_.empty()) settle();
}

void RunSplitter::begin_next_run() {
  for (Counter& counter : counters_) counter = {.highest_in_last_run = counter.highest};
  run_salt_ += uint64_t{1} << 32;
  seen_ = {};
  sink_.on_next_run();
}

void RunSplitter::forward(const Event& event) {
  if (draws_id(event)) count_id(event);
  if (event.kind == EventKind::kTraceCreation) grown_to(counters_, event.allocator).created = true;
  if (event.kind == EventKind::kStep && event.step_id == 1) seen_.first_step_announced = true;
  if (event.kind != EventKind::kStepBoundary) seen_.highest_step = std::max(seen_.highest_step, event.step_id);
  seen_.events = seen_.events || event.kind != EventKind::kCaptureStart;
  sink_.on_event(event);
}

void RunSplitter::count_id(const Event& event) {
  Counter& counter = grown_to(counters_, event.allocator);
  const uint64_t mark = fingerprint(event, run_salt_);
  const bool far_behind = counter.highest - event.id > std::ssize(recent_ids_);
  if (std::exchange(recent_slot(event), mark) == mark || far_behind) {
    ++repeated_ids_;
    ++seen_.repeated_ids;
  }
  seen_.special_step_ids = seen_.special_step_ids || is_special_step_id(event.step_id);
  seen_.steps += static_cast<int>(std::exchange(seen_.last_step_id, event.step_id) != event.step_id);

  const int64_t past_last_run = event.id - counter.highest_in_last_run;
  if (counter.highest_in_last_run > 0 && counter.allocations > 0 && past_last_run > 0 && past_last_run <= kNearby / 4 &&
      event.id - counter.highest > 2 * kNearby) {
    earlier_run_resumed_ = true;
  }
  counter.lowest = counter.allocations == 0 ? event.id : std::min(counter.lowest, event.id);
  counter.highest = std::max(counter.highest, event.id);
  ++counter.allocations;
  ++allocations_;
}

uint64_t& RunSplitter::recent_slot(const Event& event) {
  constexpr uint64_t kSlotMask = 4095;
  return recent_ids_[fingerprint(event, run_salt_) & kSlotMask];
}

bool RunSplitter::sees_several_processes(int64_t collisions) const {
  const bool many_repeats = repeated_ids_ >= kNearby || (repeated_ids_ >= 4 && repeated_ids_ * 20 >= allocations_);
  return earlier_run_resumed_ || (many_repeats && collisions >= 2);
}

}  // namespace mlog
