#include "replay/steps/loops.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "model/steps.h"

namespace mlog {
namespace {

// The agent stops well before this. Each op walks the chain of its loops.
constexpr int kDeepestLoop = 16;

// A prediction may go over more data than a short training did, and the training is still what the job is about.
constexpr double kWeightOfTraining = 4;

bool is_keras(const LoopRecord& record) { return record.kind != LoopKind::kUser; }
bool is_long(const LoopRecord& record) { return record.iterations >= static_cast<int64_t>(kStepsForVerdict); }
bool is_training(const LoopRecord& record) { return record.kind == LoopKind::kTrain || record.traits.trains(); }

// As a loop over layers does, when it builds them.
bool is_set_up(const LoopRecord& record) {
  return !is_keras(record) && !is_training(record) && record.iterations_with_new_variables * 2 > record.iterations;
}

// As a generator of batches does, however many bytes it makes.
bool only_feeds(const LoopRecord& record) { return record.in_generator && !is_training(record); }

// Whether `inner` goes over batches, and `outer` over epochs. The opposite is a step that loops over layers, over
// variables or over micro-batches, and updates the weights outside that loop.
bool goes_over_batches(const LoopRecord& inner, const LoopRecord& outer) {
  if (is_keras(outer) || only_feeds(inner)) return false;
  if (is_training(outer)) return is_training(inner);
  return is_keras(inner) || inner.fetches;
}

// Too few iterations of the outer loop to tell, and no sign that it is a step.
bool may_go_over_batches(const LoopRecord& inner, const LoopRecord& outer) {
  return !is_keras(outer) && !is_training(outer) && !is_long(outer) && !is_set_up(inner) &&
         (!only_feeds(inner) || !outer.fetches);
}

// For a loop that is still running: whether nothing that follows can make it the choice.
bool is_surely_part_of_a_step(const LoopRecord& loop, const LoopRecord& outer) {
  // Keras's batches are the steps, whatever runs inside them. The agent nests the validation batches of `fit` there
  // too.
  if (outer.is_part_of_a_step || is_keras(outer)) return true;
  // A loop that starts late gets an iteration or two in which to show what it does.
  return is_long(outer) && is_long(loop) && !goes_over_batches(loop, outer);
}

double weight_of(const LoopRecord& record) {
  const auto bytes = static_cast<double>(record.work.bytes);
  if (is_training(record)) return kWeightOfTraining * bytes;
  return bytes;
}

struct Candidate {
  const LoopRecord* record;
  bool is_clear = true;
  bool feeds = false;

  auto rank() const {
    const bool is_main = !is_set_up(*record);
    return std::tuple(is_main && is_long(*record), is_main, !feeds, weight_of(*record), record->iterations);
  }
};

// NOLINTNEXTLINE(misc-no-recursion): the tracker bounds how deep loops nest.
Candidate descend(const LoopRecords& loops, const LoopRecord& outer) {
  std::optional<Candidate> best;
  for (const LoopId child : outer.children) {
    const LoopRecord& inner = loops.at(child);
    // Keras spends much of a short call on setting up, so its batches need not be most of the work.
    const bool does_most = is_keras(inner) || inner.work.bytes >= outer.work.bytes - inner.work.bytes;
    const bool is_sure = goes_over_batches(inner, outer);
    if (inner.is_part_of_a_step || inner.iterations < outer.iterations || !does_most) continue;
    if (!is_sure && !may_go_over_batches(inner, outer)) continue;
    Candidate candidate = descend(loops, inner);
    // If the outer loop also allocates, the inner one may go over layers, whose input is made just before it.
    if (!is_sure && inner.work.allocations < outer.work.allocations) candidate.is_clear = false;
    if (!best || candidate.rank() > best->rank()) best = candidate;
  }
  Candidate chosen = best.value_or(Candidate{&outer});
  if (only_feeds(outer)) chosen.feeds = true;
  return chosen;
}

}  // namespace

void LoopTracker::define(LoopRecord loop) {
  int depth = 0;
  for (const LoopRecord* outer = find(loop.parent); outer != nullptr; outer = find(outer->parent)) ++depth;
  if (loop.id == kNoLoop || depth == kDeepestLoop || loops_.contains(loop.id)) return;
  if (LoopRecord* parent = find(loop.parent)) {
    parent->children.push_back(loop.id);
  } else {
    loop.parent = kNoLoop;
  }
  const LoopId id = loop.id;
  loops_.emplace(id, std::move(loop));
}

LoopRecord* LoopTracker::begin_iteration(const Iteration& iteration, const Progress& now) {
  LoopRecord* loop = go_on_in(iteration.loop, now);
  if (loop == nullptr) return nullptr;
  ++loop->iterations;
  if (iteration.fetched) loop->fetches = true;
  const LoopRecord* outer = find(loop->parent);
  if (outer != nullptr && is_surely_part_of_a_step(*loop, *outer)) loop->is_part_of_a_step = true;
  return loop->is_part_of_a_step ? nullptr : loop;
}

LoopRecord* LoopTracker::go_on_in(LoopId loop, const Progress& now) {
  settle(now);
  LoopRecord* record = find(loop);
  active_ = record == nullptr ? kNoLoop : loop;
  return record;
}

void LoopTracker::cancel_iteration(LoopId loop) {
  LoopRecord* record = find(loop);
  if (record == nullptr || record->iterations == 0) return;
  --record->iterations;
  if (std::ssize(record->spans) > record->iterations) record->spans.pop_back();
}

void LoopTracker::on_op(LoopId loop, const OpTraits& traits, const Progress& now) {
  if (loop != active_) go_on_in(loop, now);
  if (traits == OpTraits{}) return;
  for (LoopRecord* record = find(active_); record != nullptr; record = find(record->parent)) {
    record->traits.add(traits);
    if (!traits.makes_variable || record->last_with_new_variables == record->iterations) continue;
    record->last_with_new_variables = record->iterations;
    ++record->iterations_with_new_variables;
  }
}

void LoopTracker::settle(const Progress& now) {
  for (LoopRecord* record = find(active_); record != nullptr; record = find(record->parent)) {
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

bool ChosenLoop::is_set_up() const { return mlog::is_set_up(*parts.front()); }

int64_t ChosenLoop::iterations() const {
  int64_t sum = 0;
  for (const LoopRecord* part : parts) sum += part->iterations;
  return sum;
}

Work ChosenLoop::work() const {
  Work sum;
  for (const LoopRecord* part : parts) {
    sum = sum + part->work;
    sum.bytes = std::min(sum.bytes, kMaxBytes);
  }
  return sum;
}

std::optional<ChosenLoop> choose_loop(const LoopRecords& loops) {
  std::optional<Candidate> best;
  for (const auto& [id, record] : loops) {
    if (record.parent != kNoLoop || record.iterations == 0) continue;
    const Candidate candidate = descend(loops, record);
    if (!best || candidate.rank() > best->rank()) best = candidate;
  }
  if (!best || (is_set_up(*best->record) && !is_long(*best->record))) return std::nullopt;
  ChosenLoop chosen{{best->record}, best->is_clear && !best->feeds && !is_set_up(*best->record)};
  for (const auto& [id, record] : loops) {
    const bool is_the_same = record.same_as == best->record->same_as && &record != best->record;
    if (is_the_same && !record.is_part_of_a_step) chosen.parts.push_back(&record);
  }
  return chosen;
}

const LoopRecord* busiest_loop_after(const LoopRecords& loops, SpanIndex span) {
  const LoopRecord* busiest = nullptr;
  for (const auto& [id, record] : loops) {
    if (is_keras(record) || record.is_part_of_a_step || record.spans.size() < kStepsForVerdict) continue;
    if (record.spans.front().span > span && (busiest == nullptr || record.work.bytes > busiest->work.bytes))
      busiest = &record;
  }
  return busiest;
}

}  // namespace mlog
