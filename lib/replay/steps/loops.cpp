#include "replay/steps/loops.h"

#include <algorithm>
#include <utility>

namespace mlog {
namespace {

// The agent stops well before this. Each op walks the chain of its loops.
constexpr int kDeepestLoop = 16;
// A loop inside a step goes round all the time. This many of its rounds show whether a leak grows with it.
constexpr size_t kRoundsKeptInsideStep = 256;

// For a loop that is still running: whether nothing that follows can make a phase of it.
bool is_surely_part_of_a_step(const LoopRecord& loop, const LoopRecord& outer) {
  if (outer.phase.is_part_of_a_step) return true;
  if (outer.phase.is_kerass_batches()) return loop.phase.kind != PhaseKind::kValidation;
  if (outer.phase.kind != PhaseKind::kLoop || loop.phase.kind != PhaseKind::kLoop) return false;
  // A loop that starts late gets an iteration or two in which to show what it does.
  return outer.is_long() && loop.is_long() && !outer.has_training_inside && !loop.fetches;
}

}  // namespace

void LoopTracker::define(LoopRecord loop) {
  int depth = 0;
  for (const LoopRecord* outer = find(loop.parent); outer != nullptr; outer = find(outer->parent)) ++depth;
  if (loop.id == kNoLoop || depth == kDeepestLoop || loops_.contains(loop.id)) return;
  if (LoopRecord* parent = find(loop.parent)) {
    parent->children.push_back(loop.id);
    const bool is_in_fit = parent->phase.kind == PhaseKind::kEpochs || parent->phase.kind == PhaseKind::kFit;
    if (loop.phase.kind == PhaseKind::kEvaluate && is_in_fit && parent->phase.source == loop.phase.source) {
      loop.phase.kind = PhaseKind::kValidation;
    }
  } else {
    loop.parent = kNoLoop;
  }
  const LoopId id = loop.id;
  loops_.emplace(id, std::move(loop));
}

bool LoopTracker::begin_iteration(const Iteration& iteration, Time time, SpanIndex span, const Progress& now) {
  LoopRecord* loop = go_on_in(iteration.loop, now);
  if (loop == nullptr) return false;
  Phase& phase = loop->phase;
  bool begins_pass = iteration.is_first || phase.iterations == 0;
  ++phase.iterations;
  if (iteration.fetched) loop->fetches = true;
  if (phase.is_kerass_batches()) {
    const bool trains = phase.kind == PhaseKind::kFit;
    add_traits(*loop, {.gradient = trains, .updates_weights = trains, .runs_model = true});
  }
  if (const LoopRecord* outer = find(loop->parent)) {
    const int64_t outer_iteration = outer->phase.iterations;
    if (std::exchange(loop->last_outer_iteration, outer_iteration) != outer_iteration) begins_pass = true;
    if (is_surely_part_of_a_step(*loop, *outer)) phase.is_part_of_a_step = true;
  }
  if (phase.is_part_of_a_step) {
    span = 0;
    const auto old = std::ssize(phase.rounds) - static_cast<std::ptrdiff_t>(kRoundsKeptInsideStep);
    if (phase.rounds.size() >= 2 * kRoundsKeptInsideStep)
      phase.rounds.erase(phase.rounds.begin(), phase.rounds.begin() + old);
  } else if (!loop->in_generator) {
    in_span_ = loop->id;
  }
  phase.add_round({{time, time}, span, begins_pass});
  return !phase.is_part_of_a_step;
}

LoopRecord* LoopTracker::go_on_in(LoopId loop, const Progress& now) {
  settle(now);
  LoopRecord* record = find(loop);
  active_ = record == nullptr ? kNoLoop : loop;
  active_thread_ = 0;
  return record;
}

void LoopTracker::cancel_iteration(LoopId loop) {
  LoopRecord* record = find(loop);
  if (record == nullptr || record->phase.rounds.empty()) return;
  --record->phase.iterations;
  record->phase.rounds.pop_back();
}

std::optional<LoopId> LoopTracker::on_op(LoopId loop, const OpTraits& traits, uint32_t thread, const Progress& now) {
  const bool goes_on = loop == active_ && thread == active_thread_;
  if (goes_on && traits == OpTraits{}) return std::nullopt;
  LoopRecord* record = goes_on ? find(loop) : go_on_in(loop, now);
  if (record != nullptr) add_traits(*record, traits);
  if (goes_on) return std::nullopt;
  active_thread_ = thread;
  for (LoopRecord* each = record; each != nullptr; each = find(each->parent)) each->thread = thread;
  return leave_for(record, thread);
}

// Only a step outwards counts, and only by the loop's own thread. So there are no more such spans than iterations.
std::optional<LoopId> LoopTracker::leave_for(LoopRecord* loop, uint32_t thread) {
  while (loop != nullptr && (loop->phase.is_part_of_a_step || loop->in_generator)) loop = find(loop->parent);
  const LoopId target = loop == nullptr ? kNoLoop : loop->id;
  const LoopRecord* left = find(in_span_);
  if (left == nullptr || in_span_ == target || (left->thread != 0 && left->thread != thread)) return std::nullopt;
  while (left != nullptr && left != loop) left = find(left->parent);
  if (left != loop) return std::nullopt;
  return in_span_ = target;
}

void LoopTracker::add_traits(LoopRecord& loop, const OpTraits& traits) {
  loop.own_traits.add(traits);
  bool trains_inside = false;
  for (LoopRecord* record = &loop; record != nullptr; record = find(record->parent)) {
    record->traits.add(traits);
    if (trains_inside) record->has_training_inside = true;
    trains_inside = record->traits.trains();
    if (!traits.makes_variable || record->last_with_new_variables == record->phase.iterations) continue;
    record->last_with_new_variables = record->phase.iterations;
    ++record->iterations_with_new_variables;
  }
}

void LoopTracker::settle(const Progress& now) {
  for (LoopRecord* record = find(active_); record != nullptr; record = find(record->parent)) {
    record->work = record->work + (now.work - settled_);
    if (record->phase.rounds.empty()) continue;
    Time& last = record->phase.rounds.back().time.last;
    last = std::max(last, now.last_activity);
  }
  settled_ = now.work;
}

LoopRecord* LoopTracker::find(LoopId loop) {
  const auto found = loops_.find(loop);
  if (found == loops_.end()) return nullptr;
  return &found->second;
}

}  // namespace mlog
