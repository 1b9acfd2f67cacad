#include "replay/steps/loop_tracker.h"

#include <algorithm>

#include "replay/steps/loop_choice.h"

namespace mlog {
namespace {

// The agent stops well before this. Each op walks the chain of its loops.
constexpr int kDeepestLoop = 16;

int depth_of(const LoopRecord* loop) {
  int depth = 0;
  for (; loop != nullptr; loop = loop->parent) ++depth;
  return depth;
}

}  // namespace

void LoopTracker::define(const fact::Loop& loop) {
  LoopRecord* parent = find(loop.parent);
  if (loop.id == kNoLoop || depth_of(parent) == kDeepestLoop) return;
  const auto [entry, added] = loops_.try_emplace(loop.id, LoopRecord{loop, parent});
  if (added && parent != nullptr) parent->children.push_back(&entry->second);
}

LoopRecord* LoopTracker::begin_iteration(const fact::Iteration& iteration, const Progress& now) {
  settle(now);
  active_ = find(iteration.loop);
  if (active_ == nullptr) return nullptr;
  ++active_->iterations;
  if (iteration.fetched) active_->fetches = true;
  if (!active_->is_part_of_a_step) active_->is_part_of_a_step = is_surely_part_of_a_step(*active_);
  if (active_->is_part_of_a_step) return nullptr;
  return active_;
}

void LoopTracker::cancel_iteration(LoopId loop) {
  LoopRecord* record = find(loop);
  if (record == nullptr || record->iterations == 0) return;
  --record->iterations;
  if (std::ssize(record->spans) > record->iterations) record->spans.pop_back();
}

void LoopTracker::on_op(LoopId loop, const OpTraits& traits, const Progress& now) {
  if (active_ == nullptr || active_->loop.id != loop) {
    settle(now);
    active_ = find(loop);
  }
  if (traits == OpTraits{}) return;
  for (LoopRecord* record = active_; record != nullptr; record = record->parent) {
    record->traits.add(traits);
    if (!traits.makes_variable || record->last_with_new_variables == record->iterations) continue;
    record->last_with_new_variables = record->iterations;
    ++record->iterations_with_new_variables;
  }
}

void LoopTracker::settle(const Progress& now) {
  for (LoopRecord* record = active_; record != nullptr; record = record->parent) {
    record->work = record->work + (now.work - settled_);
    if (!record->spans.empty()) record->spans.back().last = std::max(record->spans.back().last, now.last_activity);
  }
  settled_ = now.work;
}

LoopRecord* LoopTracker::find(LoopId loop) {
  const auto found = loops_.find(loop);
  if (found == loops_.end()) return nullptr;
  return &found->second;
}

}  // namespace mlog
