#include "replay/steps/span_tracker.h"

#include <algorithm>
#include <span>

#include "tf/kernels.h"

namespace mlog {
namespace {

// A call of tf.data's has long ended when this many newer ones have begun.
constexpr size_t kDatasetCallsRemembered = 2048;
// Repeats among fewer kernels than this are not worth removing before the call ends.
constexpr size_t kUntidyKernels = 1024;

bool is_work(const Event& event) {
  if (event.kind == RecordKind::kTraceAllocation) return true;
  return event.is_allocation_record() && !is_special_step_id(event.step_id);
}

}  // namespace

SpanTracker::SpanTracker(const Names& names, TraitsByKernel& traits, const StepOptions& options)
    : traits_(traits),
      step_kernel_(options.step_kernel, names),
      keep_all_calls_(options.keep_all_calls || options.step_kernel),
      spans_(1),
      catalog_(names) {}

SpanIndex SpanTracker::place(const Event& event, Time now) {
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

void SpanTracker::place(const fact::Iteration& iteration, Time now) {
  LoopRecord* loop = loops_.begin_iteration(iteration, progress());
  // The user's word on the steps goes before the agent's.
  if (loop == nullptr || last_marker_ != 0 || step_kernel_.active()) return;
  loop->spans.push_back({open(SpanKind::kIteration, iteration.loop, now), now});
}

// For the events that bear a step id.
SpanIndex SpanTracker::place_activity(const Event& event, Time now) {
  work_before_event_ = work_;
  if (is_work(event)) work_ = {work_.allocations + 1, std::min(work_.bytes + event.bytes, kMaxBytes)};
  // A marker's step, or an iteration, has no id to end by, and the frees at exit are not part of it.
  if (event.kind != RecordKind::kRawDeallocation) {
    last_activity_ = now;
    if (last_marker_ != 0) spans_[last_marker_].last = now;
  }
  if (last_marker_ != 0 && !keep_all_calls_) return current_;

  const std::optional<SpanIndex> own = span_of_call(event, now);
  if (!own) return current_;
  Span& span = *own == span_of_last_id_ ? *last_span_ : spans_[*own];
  span.last = now;
  span.last_span = current_;
  if (event.kind == RecordKind::kStep) {
    span.announced = true;
  } else if (event.kind != RecordKind::kRawDeallocation) {
    if (event.first_output && is_function_call_id(event.step_id)) ++span.kernel_runs;
    note_kernel(*own, event, now);
  }
  return *own;
}

[[gnu::noinline]] SpanIndex SpanTracker::open(SpanKind kind, int64_t step_id, Time now) {
  current_ = static_cast<SpanIndex>(spans_.size());
  spans_.push_back({.step_id = step_id, .first = now, .last = now, .last_span = current_, .kind = kind});
  if (kind != SpanKind::kDatasetCall || dataset_arguments_may_train_ || step_kernel_.active()) {
    last_possible_step_ = current_;
  }
  if (kind == SpanKind::kSession) last_session_ = current_;
  return current_;
}

std::optional<SpanIndex> SpanTracker::span_of_call(const Event& event, Time now) {
  const int64_t id = event.step_id;
  if (is_special_step_id(id)) return std::nullopt;
  if (id == last_id_ && id != kEagerStepId) return span_of_last_id_;
  // tf.data's calls run beside the step's, and so have a shortcut of their own.
  if (id == last_skipped_id_ && id != kEagerStepId && !traits_[event.kernel].gradient) return std::nullopt;
  return look_up_call(event, now);
}

[[gnu::noinline]] std::optional<SpanIndex> SpanTracker::look_up_call(const Event& event, Time now) {
  const int64_t id = event.step_id;
  last_skipped_id_ = kEagerStepId;
  if (const auto known = span_by_id_.find(id); known != span_by_id_.end()) {
    if (is_eager_kernel(event, known->second)) return std::nullopt;
    last_id_ = id;
    span_of_last_id_ = known->second;
    last_span_ = &spans_[known->second];
    return known->second;
  }
  if (event.kind == RecordKind::kRawDeallocation) return std::nullopt;
  SpanKind kind = SpanKind::kSession;
  if (is_function_call_id(id)) {
    if (is_skipped_dataset_call(event)) {
      last_skipped_id_ = id;
      return std::nullopt;
    }
    kind = SpanKind::kCall;
    if (traits_[event.kernel].dataset_argument) kind = SpanKind::kDatasetCall;
  }
  const SpanIndex span = open(kind, id, now);
  span_by_id_[id] = span;
  return span;
}

// Such kernels belong to whatever else is going on. But id 0 may also be a real step, if it is announced or 1 follows.
bool SpanTracker::is_eager_kernel(const Event& event, SpanIndex span) const {
  if (event.step_id != kEagerStepId || event.kind == RecordKind::kStep) return false;
  return !spans_[span].announced && span != current_ && spans_[span + 1].step_id != kFirstSessionStepId;
}

bool SpanTracker::is_skipped_dataset_call(const Event& event) {
  const KernelTraits traits = traits_[event.kernel];
  if (keep_all_calls_ || dataset_arguments_may_train_) return false;
  auto& [recent, older] = dataset_calls_;
  if (!recent.contains(event.step_id)) {
    if (!traits.dataset_argument && !older.contains(event.step_id)) return false;
    if (recent.size() == kDatasetCallsRemembered) {
      recent.swap(older);
      recent.clear();
    }
    recent[event.step_id] = true;
  }
  // A tf.function that takes *args names its arguments as tf.data does. Gradients give it away.
  dataset_arguments_may_train_ = traits.gradient;
  return !traits.gradient;
}

void SpanTracker::note_kernel(SpanIndex span, const Event& event, Time now) {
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

SpanTracker::OpenCall& SpanTracker::open_call(SpanIndex span) {
  if (last_call_->span == span) return *last_call_;
  last_call_ = std::ranges::find(open_calls_, span, &OpenCall::span);
  if (last_call_ == open_calls_.end()) {
    last_call_ = std::ranges::min_element(open_calls_, {}, &OpenCall::last_used);
    classify(*last_call_);
    last_call_->span = span;
    last_call_->work_before = work_before_event_;
    last_call_->visit = ++visits_;
  }
  return *last_call_;
}

bool SpanTracker::is_first_in_visit(KernelId kernel, uint32_t visit) {
  uint32_t& last_visit = at_or_add(last_visit_, kernel);
  if (last_visit == visit) return false;
  last_visit = visit;
  return true;
}

[[gnu::noinline]] void SpanTracker::make_distinct(std::vector<KernelId>& kernels) {
  const uint32_t visit = ++visits_;
  std::erase_if(kernels, [&](KernelId kernel) { return !is_first_in_visit(kernel, visit); });
}

[[gnu::noinline]] void SpanTracker::classify(OpenCall& call) {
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

void SpanTracker::finish() {
  std::ranges::sort(open_calls_, {}, &OpenCall::span);
  for (OpenCall& call : open_calls_) classify(call);
  loops_.settle(progress());
  for (const auto& [id, loop] : loops_.records()) {
    for (const LoopRecord::Iteration& iteration : loop.spans) spans_[iteration.span].last = iteration.last;
  }
}

std::vector<SpanIndex> SpanTracker::possible_last_steps() const {
  if (last_marker_ != 0) return {last_marker_};
  std::vector<SpanIndex> spans{last_session_, last_with_step_kernel_, last_possible_step_};
  for (const Function& function : catalog_.functions()) spans.push_back(function.last_call);
  for (const OpenCall& call : open_calls_) spans.push_back(call.span);
  for (const auto& [id, loop] : loops_.records()) {
    // The last may yet turn out to have had no data.
    for (const LoopRecord::Iteration& iteration : std::span(loop.spans).last(std::min<size_t>(loop.spans.size(), 2))) {
      spans.push_back(iteration.span);
    }
  }
  std::ranges::sort(spans);
  return spans;
}

}  // namespace mlog
