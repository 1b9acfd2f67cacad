#pragma once

#include <array>
#include <deque>
#include <vector>

#include "base/containers.h"
#include "model/buffer.h"
#include "model/steps.h"
#include "replay/event.h"
#include "replay/replay_options.h"
#include "replay/steps/function_catalog.h"
#include "replay/steps/loop_tracker.h"
#include "tf/kernels.h"

namespace mlog {

// Cuts a run into spans, and learns which function each call ran.
class SpanTracker {
 public:
  SpanTracker(const Names& names, TraitsByKernel& traits, const StepOptions& options);

  // Returns the span that the event belongs to: its call's, or else the current one.
  SpanIndex place(const Event& event, Time now);
  // Opens a span, if the iteration could be a step.
  void place(const fact::Iteration& iteration, Time now);
  void finish();

  // Whether tf.data runs the kernel of an event that has just been placed in `owner`.
  bool is_in_dataset_call(const Event& event, SpanIndex owner) const {
    if (!is_function_call_id(event.step_id)) return false;
    if (event.step_id == last_id_ && owner == span_of_last_id_) return last_span_->kind == SpanKind::kDatasetCall;
    if (spans_[owner].step_id == event.step_id) return spans_[owner].kind == SpanKind::kDatasetCall;
    return dataset_calls_[0].contains(event.step_id);
  }

  SpanIndex current() const { return current_; }
  // The latest span that could turn out to be a step.
  SpanIndex last_possible_step() const { return last_possible_step_; }
  // In order, every span that would be the last step under some reading, were the log to end here.
  std::vector<SpanIndex> possible_last_steps() const;

  std::deque<Span> take_spans() { return std::move(spans_); }
  const std::vector<Function>& functions() const { return catalog_.functions(); }
  const Work& work() const { return work_; }
  Progress progress() const { return {work_, last_activity_}; }
  LoopTracker& loops() { return loops_; }

 private:
  // A call's end is not logged. Its kernels are gathered until newer calls push it out.
  struct OpenCall {
    SpanIndex span = 0;  // 0: unused.
    Time last_used = 0;
    uint32_t visit = 0;
    std::vector<KernelId> kernels;
    size_t tidy_at = 0;
    KernelId sample;
    Bytes sample_bytes = -1;
    Work work_before;
    Work work_by_end;
  };

  SpanIndex place_activity(const Event& event, Time now);
  SpanIndex open(SpanKind kind, int64_t step_id, Time now);
  std::optional<SpanIndex> span_of_call(const Event& event, Time now);
  std::optional<SpanIndex> look_up_call(const Event& event, Time now);
  bool is_eager_kernel(const Event& event, SpanIndex span) const;
  bool is_skipped_dataset_call(const Event& event);
  void note_kernel(SpanIndex span, const Event& event, Time now);
  OpenCall& open_call(SpanIndex span);
  bool is_first_in_visit(KernelId kernel, uint32_t visit);
  void make_distinct(std::vector<KernelId>& kernels);
  void classify(OpenCall& call);

  TraitsByKernel& traits_;
  KernelFilter step_kernel_;
  bool keep_all_calls_;
  std::deque<Span> spans_;
  SpanIndex current_ = 0;
  SpanIndex last_possible_step_ = 0;
  SpanIndex last_marker_ = 0;
  SpanIndex last_session_ = 0;
  SpanIndex last_with_step_kernel_ = 0;
  IntegerMap<int64_t, SpanIndex> span_by_id_;
  int64_t last_id_ = 0;
  SpanIndex span_of_last_id_ = 0;
  Span* last_span_ = &spans_.front();       // The same span. Finding one in the deque takes time.
  int64_t last_skipped_id_ = kEagerStepId;  // Which is never skipped.
  // Two generations of tf.data's ids, so that the old ones are forgotten.
  std::array<IntegerMap<int64_t, bool>, 2> dataset_calls_;
  bool dataset_arguments_may_train_ = false;
  // More than a job runs at once, with tf.data's threads.
  static constexpr size_t kOpenCalls = 64;
  std::array<OpenCall, kOpenCalls> open_calls_;
  OpenCall* last_call_ = open_calls_.data();
  uint32_t visits_ = 0;
  std::vector<uint32_t> last_visit_;  // By kernel.
  FunctionCatalog catalog_;
  LoopTracker loops_;
  Time last_activity_ = 0;
  Work work_;
  Work work_before_event_;
};

}  // namespace mlog
