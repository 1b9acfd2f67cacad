// The one place that knows what a step is. It is fed an event at a time, and cuts the run into spans as it goes. Which
// of those are the steps depends on all that it has seen, so finish() decides that. It is a plain value: finishing a
// copy gives the steps so far, which is how Replay::snapshot() and `record --stop-after` get them.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "base/containers.h"
#include "model/buffer.h"
#include "model/names.h"
#include "model/steps.h"
#include "replay/events/event.h"
#include "replay/replay_options.h"
#include "replay/steps/loops.h"
#include "tf/kernels.h"

namespace mlog {

// A set of kernels for each function, and a quick way to the one that is most like another set.
class KernelSets {
 public:
  // The functions are numbered in the order in which they are added. `kernels` are distinct.
  void add(std::span<const KernelId> kernels, bool trains);
  // kNoFunction unless one has mostly these kernels. A call that computes gradients is never like one that does not:
  // on a small model, validation shares most of training's kernels.
  FunctionIndex most_alike(std::span<const KernelId> kernels, bool trains);

 private:
  struct Set {
    size_t size;
    bool trains;
    uint32_t shared = 0;  // 0 between searches.
  };

  std::vector<Set> sets_;
  std::vector<std::vector<FunctionIndex>> users_;  // By kernel: the latest functions that run it.
  std::vector<FunctionIndex> candidates_;
};

// The log does not name functions. Calls with mostly the same kernels are taken for calls of the same one.
class FunctionCatalog {
 public:
  explicit FunctionCatalog(const Names& names) : names_(names) {}

  // `call` describes a function that has only this call. `kernels` are distinct.
  FunctionIndex classify(const Function& call, std::span<const KernelId> kernels);

  const std::vector<Function>& functions() const { return functions_; }
  std::span<const KernelId> kernels_of(FunctionIndex function) const { return kernels_[function]; }
  // `function` has all its calls so far, and takes the place of the one that is like it.
  FunctionIndex restore(const Function& function, std::span<const KernelId> kernels);

 private:
  FunctionIndex add(Function function, std::span<const KernelId> kernels);

  const Names& names_;
  std::vector<Function> functions_;
  std::vector<std::vector<KernelId>> kernels_;  // Of each one's first call.
  KernelSets as_logged_;
  KernelSets unnumbered_;
  IntegerMap<Fingerprint, KernelId> unnumbered_ids_;  // Of the names without their numbering.
};

class StepDetector {
 public:
  StepDetector(const Names& names, TraitsByKernel& traits, const StepOptions& options);

  // Returns the span that the event belongs to: its call's, or else the current one.
  SpanIndex place(const Event& event, Time now);
  // Opens a span, unless the iteration is part of a step.
  void place(const Iteration& iteration, Time now);
  // Python calls an op in this loop. If that leaves another, it opens a span at the `next` time, and returns true.
  bool on_op(LoopId loop, const OpTraits& traits, uint32_t thread, Time next);
  LoopTracker& loops() { return loops_; }

  // Takes the calls that may still be running for over.
  void end_open_calls();
  std::vector<SpanIndex> spans_of_open_calls() const;
  void save(Fold& fold);
  void restore(const Fold& fold);
  // Leaves to its caller the fields that are about the books: the stretches and the end.
  Steps finish() &&;

  // Whether tf.data runs the kernel of an event that has just been placed in `owner`.
  bool is_in_dataset_call(const Event& event, SpanIndex owner) const {
    if (!is_function_call_id(event.step_id)) return false;
    if (spans_[owner].step_id == event.step_id) return spans_[owner].kind == SpanKind::kDatasetCall;
    return dataset_calls_[0].contains(event.step_id);
  }

  SpanIndex current() const { return current_; }
  // The latest span that could turn out to be a step.
  SpanIndex last_possible_step() const { return last_possible_step_; }
  // In order, every span that would be the last step under some reading, were the log to end here.
  std::vector<SpanIndex> possible_last_steps() const;

 private:
  // The set-up's span is no call's. A std::optional would go through memory here, and cost `summary` 2%.
  static constexpr SpanIndex kNoCall = 0;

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

  Progress progress() const { return {work_, last_activity_}; }
  SpanIndex place_activity(const Event& event, Time now);
  SpanIndex open(SpanKind kind, int64_t step_id, Time now);
  bool may_be_step(SpanKind kind) const;
  SpanIndex span_of_call(const Event& event, Time now);
  SpanIndex look_up_call(const Event& event, Time now);
  bool is_eager_kernel(const Event& event, SpanIndex span) const;
  bool is_skipped_dataset_call(const Event& event);
  void note_kernel(SpanIndex span, const Event& event, Time now);
  OpenCall& open_call(SpanIndex span);
  bool is_first_in_visit(KernelId kernel, uint32_t visit);
  void make_distinct(std::vector<KernelId>& kernels);
  void classify(OpenCall& call);
  void save_open_calls(Fold& fold);
  void restore_span(SpanIndex index, Span span, std::span<const FunctionIndex> functions);

  TraitsByKernel& traits_;
  KernelFilter step_kernel_;
  bool keep_all_calls_;
  std::deque<Span> spans_;
  SpanNumbers span_numbers_;
  TimeWindows folded_;
  bool has_folded_piles_ = false;
  SpanIndex current_ = 0;
  SpanIndex last_possible_step_ = 0;
  SpanIndex last_marker_ = 0;
  SpanIndex last_session_ = 0;
  SpanIndex last_with_step_kernel_ = 0;
  IntegerMap<int64_t, SpanIndex> span_by_id_;
  // Records come in runs of one call. Remembering the last, here and in `last_call_`, saves 2% of the instructions.
  int64_t last_id_ = 0;
  SpanIndex span_of_last_id_ = 0;
  int64_t last_skipped_id_ = kEagerStepId;  // Which is never skipped.
  // Two generations of tf.data's ids, so that the old ones are forgotten.
  std::array<IntegerSet<int64_t>, 2> dataset_calls_;
  std::array<int64_t, 16> latest_dataset_calls_{};  // In a ring. They may run on beyond a fold.
  size_t dataset_calls_seen_ = 0;
  bool dataset_arguments_may_train_ = false;
  // More than a job runs at once, with tf.data's threads.
  static constexpr size_t kOpenCalls = 64;
  std::array<OpenCall, kOpenCalls> open_calls_;
  size_t last_call_ = 0;  // The one of those that was used last.
  uint32_t visits_ = 0;
  std::vector<uint32_t> last_visit_;  // By kernel.
  FunctionCatalog catalog_;
  LoopTracker loops_;

  Time last_activity_ = 0;
  Work work_;
  Work work_before_event_;
};

}  // namespace mlog
