#include "replay/steps/step_detector.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "replay/steps/step_choice.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// Names such as "Identity" are in every function; without a cap, many functions would take quadratic time.
constexpr size_t kMaxUsersOfKernel = 32;
// A retrace, or another branch of a condition, keeps more of the kernels than this.
constexpr double kShareOfSameFunction = 0.5;

// A call of tf.data's has long ended when this many newer ones have begun.
constexpr size_t kDatasetCallsRemembered = 2048;
// Repeats among fewer kernels than this are not worth removing before the call ends.
constexpr size_t kUntidyKernels = 1024;

bool is_work(const Event& event) {
  if (event.kind == RecordKind::kTraceAllocation) return true;
  return event.is_allocation_record() && !is_special_step_id(event.step_id);
}

}  // namespace

void KernelSets::add(std::span<const KernelId> kernels, bool trains) {
  for (const KernelId kernel : kernels) {
    std::vector<FunctionIndex>& users = at_or_add(users_, kernel);
    if (users.size() == kMaxUsersOfKernel) users.erase(users.begin());
    users.push_back(static_cast<FunctionIndex>(sets_.size()));
  }
  sets_.push_back({kernels.size(), trains});
}

FunctionIndex KernelSets::most_alike(std::span<const KernelId> kernels, bool trains) {
  candidates_.clear();
  for (const KernelId kernel : kernels) {
    for (const FunctionIndex function : at_or_add(users_, kernel)) {
      if (sets_[function].shared == 0) candidates_.push_back(function);
      ++sets_[function].shared;
    }
  }
  FunctionIndex best = kNoFunction;
  double best_share = kShareOfSameFunction;
  for (const FunctionIndex candidate : candidates_) {
    Set& set = sets_[candidate];
    const double share = set.shared / static_cast<double>(std::max(set.size, kernels.size()));
    set.shared = 0;
    const bool is_later_equal = share == best_share && best != kNoFunction && candidate > best;
    if (set.trains == trains && (share > best_share || is_later_equal)) {
      best = candidate;
      best_share = share;
    }
  }
  return best;
}

FunctionIndex FunctionCatalog::classify(const Function& call, std::span<const KernelId> kernels) {
  const FunctionIndex known = as_logged_.most_alike(kernels, call.trains);
  if (known == kNoFunction) return add(call, kernels);
  // Calls are classified as they end, which need not be the order in which they began.
  Function& function = functions_[known];
  function.first_call = std::min(function.first_call, call.first_call);
  function.last_call = std::max(function.last_call, call.last_call);
  if (call.work_before.allocations < function.work_before.allocations) function.work_before = call.work_before;
  if (call.work_by_end.allocations > function.work_by_end.allocations) function.work_by_end = call.work_by_end;
  function.work_inside = function.work_inside + call.work_inside;
  // Calls that overlap count the same work, and their sum must not overflow.
  function.work_inside.bytes = std::min(function.work_inside.bytes, function.work_by_end.bytes);
  return known;
}

FunctionIndex FunctionCatalog::add(Function function, std::span<const KernelId> kernels) {
  std::vector<KernelId> unnumbered;
  unnumbered.reserve(kernels.size());
  for (const KernelId kernel : kernels) {
    const KernelId next{static_cast<uint32_t>(unnumbered_ids_.size())};
    unnumbered.push_back(
        unnumbered_ids_.try_emplace(fingerprint_of(without_numbering(names_[kernel])), next).first->second);
  }
  std::ranges::sort(unnumbered);
  unnumbered.erase(std::unique(unnumbered.begin(), unnumbered.end()), unnumbered.end());
  function.renumbers = unnumbered_.most_alike(unnumbered, function.trains);
  unnumbered_.add(unnumbered, function.trains);
  as_logged_.add(kernels, function.trains);
  functions_.push_back(function);
  kernels_.emplace_back(kernels.begin(), kernels.end());
  return static_cast<FunctionIndex>(functions_.size() - 1);
}

StepDetector::StepDetector(const Names& names, TraitsByKernel& traits, const StepOptions& options)
    : traits_(traits),
      step_kernel_(options.step_kernel, names),
      keep_all_calls_(options.keep_all_calls || options.step_kernel),
      spans_(1),
      catalog_(names) {}

SpanIndex StepDetector::place(const Event& event, Time now) {
  switch (event.kind) {
    case RecordKind::kStep:
    case RecordKind::kTensorAllocation:
    case RecordKind::kTensorOutput:
    case RecordKind::kRawAllocation:
    case RecordKind::kRawDeallocation:
    case RecordKind::kTraceAllocation:
      return place_activity(event, now);
    case RecordKind::kStepBoundary:
      if (!step_kernel_.active()) {
        last_marker_ = open(SpanKind::kMarker, event.step_id, now);
        spans_.back().announced = event.numbered;
      }
      break;
    case RecordKind::kTensorDeallocation:
    case RecordKind::kTraceFree:
    case RecordKind::kTraceRegion:
    case RecordKind::kTracePeak:
    case RecordKind::kTraceCreation:
    case RecordKind::kOpBegin:
    case RecordKind::kOpEnd:
    case RecordKind::kKernelBegin:
    case RecordKind::kFailurePlace:
    case RecordKind::kFactPlace:
    case RecordKind::kCorrection:
    case RecordKind::kWrongGuess:
      break;
  }
  return current_;
}

void StepDetector::place(const Iteration& iteration, Time now) {
  if (!loops_.begin_iteration(iteration, now, static_cast<SpanIndex>(spans_.size()), progress())) return;
  open(SpanKind::kIteration, iteration.loop, now);
}

bool StepDetector::on_op(LoopId loop, const OpTraits& traits, uint32_t thread, Time next) {
  const std::optional<LoopId> goes_on = loops_.on_op(loop, traits, thread, progress());
  if (goes_on) open(SpanKind::kAfterLoop, *goes_on, next);
  return goes_on.has_value();
}

// For the events that bear a step id.
SpanIndex StepDetector::place_activity(const Event& event, Time now) {
  work_before_event_ = work_;
  if (is_work(event)) work_ = {work_.allocations + 1, std::min(work_.bytes + event.bytes, kMaxBytes)};
  // A marker's step, or an iteration, has no id to end by, and the frees at exit are not part of it.
  if (event.kind != RecordKind::kRawDeallocation) {
    last_activity_ = now;
    if (last_marker_ != 0) spans_[last_marker_].last = now;
  }
  if (last_marker_ != 0 && !keep_all_calls_) return current_;

  const SpanIndex own = span_of_call(event, now);
  if (own == kNoCall) return current_;
  Span& span = spans_[own];
  span.last = now;
  span.last_span = current_;
  if (event.kind == RecordKind::kStep) {
    span.announced = true;
  } else if (event.kind != RecordKind::kRawDeallocation) {
    if (event.first_output && is_function_call_id(event.step_id)) ++span.kernel_runs;
    note_kernel(own, event, now);
  }
  return own;
}

SpanIndex StepDetector::open(SpanKind kind, int64_t step_id, Time now) {
  current_ = static_cast<SpanIndex>(spans_.size());
  spans_.push_back({.step_id = step_id, .first = now, .last = now, .last_span = current_, .kind = kind});
  if (may_be_step(kind)) last_possible_step_ = current_;
  if (kind == SpanKind::kSession) last_session_ = current_;
  return current_;
}

bool StepDetector::may_be_step(SpanKind kind) const {
  // The user's word on the steps goes before the agent's.
  if (kind == SpanKind::kIteration) return last_marker_ == 0 && !step_kernel_.active();
  if (kind == SpanKind::kDatasetCall) return dataset_arguments_may_train_ || step_kernel_.active();
  return kind != SpanKind::kAfterLoop;
}

SpanIndex StepDetector::span_of_call(const Event& event, Time now) {
  const int64_t id = event.step_id;
  if (is_special_step_id(id)) return kNoCall;
  if (id == last_id_ && id != kEagerStepId) return span_of_last_id_;
  // tf.data's calls run beside the step's, and so have a shortcut of their own.
  if (id == last_skipped_id_ && id != kEagerStepId && !traits_[event.kernel].gradient) return kNoCall;
  return look_up_call(event, now);
}

[[gnu::noinline]] SpanIndex StepDetector::look_up_call(const Event& event, Time now) {
  const int64_t id = event.step_id;
  last_skipped_id_ = kEagerStepId;
  if (const auto known = span_by_id_.find(id); known != span_by_id_.end()) {
    if (is_eager_kernel(event, known->second)) return kNoCall;
    last_id_ = id;
    span_of_last_id_ = known->second;
    return known->second;
  }
  if (event.kind == RecordKind::kRawDeallocation) return kNoCall;
  SpanKind kind = SpanKind::kSession;
  if (is_function_call_id(id)) {
    if (is_skipped_dataset_call(event)) {
      last_skipped_id_ = id;
      return kNoCall;
    }
    kind = SpanKind::kCall;
    if (traits_[event.kernel].dataset_argument) kind = SpanKind::kDatasetCall;
  }
  const SpanIndex span = open(kind, id, now);
  spans_.back().first_kernel = event.kernel;
  span_by_id_[id] = span;
  return span;
}

// Such kernels belong to whatever else is going on. But id 0 may also be a real step, if it is announced or 1 follows.
bool StepDetector::is_eager_kernel(const Event& event, SpanIndex span) const {
  if (event.step_id != kEagerStepId || event.kind == RecordKind::kStep) return false;
  if (spans_[span].announced || span == current_) return false;
  return spans_[span + 1].is_from_agent() || spans_[span + 1].step_id != kFirstSessionStepId;
}

bool StepDetector::is_skipped_dataset_call(const Event& event) {
  const KernelTraits traits = traits_[event.kernel];
  if (keep_all_calls_ || dataset_arguments_may_train_) return false;
  auto& [recent, older] = dataset_calls_;
  if (!recent.contains(event.step_id)) {
    if (!traits.dataset_argument && !older.contains(event.step_id)) return false;
    if (recent.size() == kDatasetCallsRemembered) {
      recent.swap(older);
      recent.clear();
    }
    recent.insert(event.step_id);
    latest_dataset_calls_.at(dataset_calls_seen_++ % latest_dataset_calls_.size()) = event.step_id;
  }
  // A tf.function that takes *args names its arguments as tf.data does. Gradients give it away.
  dataset_arguments_may_train_ = traits.gradient;
  return !traits.gradient;
}

void StepDetector::note_kernel(SpanIndex span, const Event& event, Time now) {
  if (step_kernel_.active() && step_kernel_.matches(event.kernel)) {
    spans_[span].runs_step_kernel = true;
    last_with_step_kernel_ = std::max(last_with_step_kernel_, span);
  }
  if (!is_function_call_id(event.step_id)) return;
  OpenCall& call = open_call(span);
  call.last_used = now;
  call.work_by_end = work_;
  Bytes made = 0;
  if (event.is_allocation_record()) made = event.bytes;
  if (made > call.sample_bytes) {
    call.sample = event.kernel;
    call.sample_bytes = made;
  }
  if (!is_first_in_visit(event.kernel, call.visit)) return;
  call.kernels.push_back(event.kernel);
  // Calls that run side by side defeat the check above.
  if (call.kernels.size() > call.tidy_at) {
    make_distinct(call.kernels);
    call.tidy_at = 2 * call.kernels.size() + kUntidyKernels;
  }
}

StepDetector::OpenCall& StepDetector::open_call(SpanIndex span) {
  if (open_calls_[last_call_].span == span) return open_calls_[last_call_];
  auto* call = std::ranges::find(open_calls_, span, &OpenCall::span);
  if (call == open_calls_.end()) {
    call = std::ranges::min_element(open_calls_, {}, &OpenCall::last_used);
    classify(*call);
    call->span = span;
    call->work_before = work_before_event_;
    call->visit = ++visits_;
  }
  last_call_ = static_cast<size_t>(call - open_calls_.begin());
  return *call;
}

bool StepDetector::is_first_in_visit(KernelId kernel, uint32_t visit) {
  uint32_t& last_visit = at_or_add(last_visit_, kernel);
  if (last_visit == visit) return false;
  last_visit = visit;
  return true;
}

void StepDetector::make_distinct(std::vector<KernelId>& kernels) {
  const uint32_t visit = ++visits_;
  std::erase_if(kernels, [&](KernelId kernel) { return !is_first_in_visit(kernel, visit); });
}

[[gnu::noinline]] void StepDetector::classify(OpenCall& call) {
  make_distinct(call.kernels);
  Span& span = spans_[call.span];
  // A call that was pushed out and went on is judged by its larger part.
  if (call.kernels.size() > span.distinct_kernels) {
    Function function{.sample = call.sample,
                      .kernels = static_cast<uint32_t>(call.kernels.size()),
                      .first_call = call.span,
                      .last_call = call.span,
                      .work_before = call.work_before,
                      .work_by_end = call.work_by_end,
                      .work_inside = call.work_by_end - call.work_before};
    const KernelTraits traits = traits_.of_call(call.kernels);
    function.trains = traits.gradient;
    function.only_prepares = traits.variable_to_assign || (traits.carries_input && !traits.gradient);
    span.distinct_kernels = function.kernels;
    span.kind = SpanKind::kCall;
    if (traits.dataset_argument && !traits.gradient) span.kind = SpanKind::kDatasetCall;
    span.function = catalog_.classify(function, call.kernels);
  }
  call.kernels.clear();
  call.sample_bytes = -1;
  call.span = 0;
}

// In the order in which they began, since that numbers the functions.
void StepDetector::end_open_calls() {
  std::map<SpanIndex, OpenCall*> in_order;
  for (OpenCall& call : open_calls_) in_order[call.span] = &call;
  for (const auto& [span, call] : in_order) classify(*call);
}

Steps StepDetector::finish() && {
  end_open_calls();
  loops_.settle(progress());
  for (const auto& [id, loop] : loops_.records()) {
    for (const Round& round : loop.phase.rounds) {
      if (round.span != 0) spans_[round.span].last = round.time.last;
    }
  }
  Steps steps;
  steps.spans = std::move(spans_);
  steps.functions = catalog_.functions();
  steps.folded = std::move(folded_);
  steps.span_numbers = std::move(span_numbers_);
  steps.has_folded_piles = has_folded_piles_;
  choose_steps(steps, {loops_.records(), work_, step_kernel_.active()});
  return steps;
}

std::vector<SpanIndex> StepDetector::possible_last_steps() const {
  if (last_marker_ != 0) return {last_marker_};
  std::vector<SpanIndex> spans{last_session_, last_with_step_kernel_, last_possible_step_};
  for (const Function& function : catalog_.functions()) spans.push_back(function.last_call);
  for (const OpenCall& call : open_calls_) spans.push_back(call.span);
  for (const auto& [id, loop] : loops_.records()) {
    // The last may yet turn out to have had no data.
    const std::span<const Round> rounds = loop.phase.rounds;
    for (const Round& round : rounds.last(std::min<size_t>(rounds.size(), 2))) spans.push_back(round.span);
  }
  std::ranges::sort(spans);
  return spans;
}

}  // namespace mlog
