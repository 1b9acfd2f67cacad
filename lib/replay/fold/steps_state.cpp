// Saves and restores what the step detector knows: the spans, the functions and the loops.
#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "replay/fold/fold.h"
#include "replay/steps/step_detector.h"

namespace mlog {

std::vector<SpanIndex> StepDetector::spans_of_open_calls() const {
  std::vector<SpanIndex> spans;
  for (const OpenCall& call : open_calls_) spans.push_back(call.span);
  return spans;
}

// Half of a call would pass for another function. So the latest stay open, and the others are taken to be over.
void StepDetector::save_open_calls(Fold& fold) {
  constexpr size_t kCallsLeftOpen = 3;
  std::map<Time, OpenCall*, std::greater<>> latest_first;
  for (OpenCall& call : open_calls_) {
    if (call.span != 0) latest_first[call.last_used] = &call;
  }
  std::map<SpanIndex, OpenCall*> ended;
  for (const auto& [time, call] : latest_first) {
    if (fold.steps.open_calls.size() == kCallsLeftOpen) {
      ended[call->span] = call;
      continue;
    }
    make_distinct(call->kernels);
    fold.steps.open_calls.push_back(
        {call->span, call->kernels, call->sample, call->sample_bytes, call->work_before, call->work_by_end});
    std::ranges::sort(fold.steps.open_calls.back().kernels);
  }
  for (const auto& [span, call] : ended) classify(*call);
}

void StepDetector::save(Fold& fold) {
  save_open_calls(fold);
  loops_.settle(progress());
  loops_.save(fold);
  FoldedSteps& steps = fold.steps;
  std::map<FunctionIndex, FunctionIndex> positions;
  steps.spans.reserve(current_ - fold.start_span);
  for (SpanIndex index = 1; index <= current_; ++index) {
    Span span = spans_[index];
    const bool was_open = std::ranges::count(fold.calls_before, index) > 0;
    if (index <= fold.start_span && span.last <= fold.start && !was_open) continue;
    if (span.function != kNoFunction) {
      const auto [known, added] = positions.try_emplace(span.function, positions.size());
      const std::span<const KernelId> kernels = catalog_.kernels_of(span.function);
      if (added) steps.functions.push_back({catalog_.functions()[span.function], {kernels.begin(), kernels.end()}});
      span.function = known->second;
    }
    if (index > fold.start_span) {
      steps.spans.push_back(span);
    } else {
      steps.earlier_spans.emplace_back(index, span);
    }
  }
  for (const SpanNumbers::Merged& merged : span_numbers_.merged()) {
    if (merged.first > fold.start_span) steps.merged.push_back(merged);
  }
  for (size_t age = std::min(dataset_calls_seen_, latest_dataset_calls_.size()); age > 0; --age)
    steps.dataset_calls.push_back(latest_dataset_calls_.at((dataset_calls_seen_ - age) % latest_dataset_calls_.size()));
  steps.dataset_arguments_may_train = dataset_arguments_may_train_;
  steps.progress = progress();
  if (steps.is_beside_its_records) steps.folded = folded_;
  fold.books.has_folded_piles = has_folded_piles_;
}

void StepDetector::restore(const Fold& fold) {
  const FoldedSteps& steps = fold.steps;
  // The fold has the whole of each call that was open as it began.
  open_calls_ = {};
  dataset_arguments_may_train_ = steps.dataset_arguments_may_train;
  std::vector<FunctionIndex> functions;
  for (const FoldedFunction& each : steps.functions) functions.push_back(catalog_.restore(each.function, each.kernels));
  for (const auto& [index, span] : steps.earlier_spans) {
    if (index > 0 && index <= current_) restore_span(index, span, functions);
  }
  for (const Span& span : steps.spans) {
    const SpanIndex index = open(span.kind, span.step_id, std::max({span.first, spans_.back().first, fold.start + 1}));
    restore_span(index, span, functions);
    if (span.kind == SpanKind::kMarker) last_marker_ = index;
    const bool may_go_on = index + kOpenCalls > fold.end_span() || span.step_id == kEagerStepId;
    if (may_go_on && span.kind != SpanKind::kMarker && !span.is_from_agent()) span_by_id_[span.step_id] = index;
  }
  for (size_t i = 0; i < std::min(steps.open_calls.size(), kOpenCalls); ++i) {
    const FoldedCall& call = steps.open_calls[i];
    if (call.span == 0) continue;
    open_calls_.at(i) = {call.span,
                         fold.end - static_cast<Time>(i),
                         ++visits_,
                         call.kernels,
                         0,
                         call.sample,
                         call.sample_bytes,
                         call.work_before,
                         call.work_by_end};
    span_by_id_[spans_[call.span].step_id] = call.span;
  }
  span_numbers_.add_those_of(fold.steps.merged, fold.start_span, fold.steps.spans);
  for (const int64_t id : steps.dataset_calls) {
    dataset_calls_[0].insert(id);
    latest_dataset_calls_.at(dataset_calls_seen_++ % latest_dataset_calls_.size()) = id;
  }
  work_ = steps.progress.work;
  last_activity_ = steps.progress.last_activity;
  loops_.restore(fold);
  if (steps.is_beside_its_records) {
    for (const TimeWindow& window : steps.folded) {
      if (window.first <= window.last && (folded_.empty() || folded_.back().last < window.first))
        folded_.push_back(window);
    }
  } else {
    folded_.push_back({fold.start + 1, fold.end});
  }
  if (fold.books.has_folded_piles) has_folded_piles_ = true;
}

void StepDetector::restore_span(SpanIndex index, Span span, std::span<const FunctionIndex> functions) {
  span.function = span.function < functions.size() ? functions[span.function] : kNoFunction;
  span.first = spans_[index].first;
  span.last = std::max(span.last, span.first);
  if (step_kernel_.active() && span.function != kNoFunction) {
    span.runs_step_kernel = std::ranges::any_of(catalog_.kernels_of(span.function),
                                                [&](KernelId kernel) { return step_kernel_.matches(kernel); });
    if (span.runs_step_kernel) last_with_step_kernel_ = std::max(last_with_step_kernel_, index);
  }
  spans_[index] = span;
}

FunctionIndex FunctionCatalog::restore(const Function& function, std::span<const KernelId> kernels) {
  const FunctionIndex known = as_logged_.most_alike(kernels, function.trains);
  if (known == kNoFunction) return add(function, kernels);
  const FunctionIndex renumbers = functions_[known].renumbers;
  functions_[known] = function;
  functions_[known].renumbers = renumbers;
  return known;
}

void LoopTracker::save(Fold& fold) const {
  for (const auto& [id, loop] : loops_) {
    FoldedLoop saved{loop};
    std::vector<Round>& rounds = saved.loop.phase.rounds;
    const auto own =
        std::ranges::upper_bound(rounds, fold.start, {}, [](const Round& each) { return each.time.first; });
    saved.earlier_rounds = static_cast<size_t>(own - rounds.begin());
    if (own != rounds.begin()) saved.end_of_earlier = std::prev(own)->time.last;
    rounds = {own, rounds.end()};
    fold.steps.loops.push_back(std::move(saved));
  }
  fold.steps.active_loop = active_;
  fold.steps.loop_of_span = in_span_;
  fold.steps.active_thread = active_thread_;
}

void LoopTracker::restore(const Fold& fold) {
  for (const FoldedLoop& saved : fold.steps.loops) {
    LoopRecord* loop = find(saved.loop.id);
    if (loop == nullptr) continue;
    Phase& phase = loop->phase;
    phase.is_part_of_a_step = saved.loop.phase.is_part_of_a_step;
    // A loop inside a step forgets its oldest rounds, and any loop may have had its last one cancelled.
    if (const size_t kept = saved.earlier_rounds; kept < phase.rounds.size()) {
      if (phase.is_part_of_a_step)
        phase.rounds.erase(phase.rounds.begin(), phase.rounds.end() - static_cast<std::ptrdiff_t>(kept));
      phase.rounds.resize(kept);
    }
    if (!phase.rounds.empty())
      phase.rounds.back().time.last = std::max(phase.rounds.back().time.last, saved.end_of_earlier);
    for (Round round : saved.loop.phase.rounds) {
      const SpanIndex span_before = phase.rounds.empty() ? 0 : phase.rounds.back().span;
      const bool has_span = round.span > std::max(span_before, fold.start_span);
      if (!has_span && !(round.span == 0 && phase.is_part_of_a_step)) continue;
      round.count = has_span ? std::min(round.count, fold.span(round.span).count) : 1;
      round.time.last = std::max(round.time.last, round.time.first);
      phase.add_round(round);
    }
    phase.iterations = std::clamp<int64_t>(saved.loop.phase.iterations, std::ssize(phase.rounds), UINT32_MAX);
    loop->iterations_with_new_variables = saved.loop.iterations_with_new_variables;
    loop->last_with_new_variables = saved.loop.last_with_new_variables;
    loop->last_outer_iteration = saved.loop.last_outer_iteration;
    loop->thread = saved.loop.thread;
    loop->fetches = saved.loop.fetches;
    loop->has_training_inside = saved.loop.has_training_inside;
    loop->traits = saved.loop.traits;
    loop->own_traits = saved.loop.own_traits;
    loop->work = saved.loop.work;
  }
  active_ = fold.steps.active_loop;
  in_span_ = fold.steps.loop_of_span;
  active_thread_ = fold.steps.active_thread;
  settled_ = fold.steps.progress.work;
}

}  // namespace mlog
