// --step, --phase, --allocator and --kernel. They are looked up here once, so that they mean the same in every command.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/containers.h"
#include "base/pattern.h"
#include "model/buffer.h"
#include "model/run.h"

namespace mlog {

// As typed.
struct Filters {
  std::optional<std::string> step{};  // "42", "10..20", "10.." or "..20".
  std::optional<std::string> allocator{};
  std::optional<Pattern> kernel{};
  std::optional<Pattern> phase{};

  bool any() const { return limit_time() || allocator || kernel; }
  bool limit_time() const { return step || phase; }
  // Only --step and --phase.
  Filters of_time() const { return {.step = step, .phase = phase}; }
};

// By a buffer's birth: whether it matches --kernel in the end, where its first name says otherwise.
using RenamedBuffers = IntegerMap<Time, bool>;

// The part of a run that a question is about. The run must outlive it.
class Selection {
 public:
  // Throws Error for a step, phase or allocator that the run lacks, and says which it has.
  Selection(const Run& run, const Filters& filters, RenamedBuffers renamed = {});

  // By --step or --phase.
  bool limits_steps() const { return !span_flags_.empty(); }
  bool has_step(StepIndex step) const { return has_span(steps_->list[step].span); }
  // Whether what this span made belongs to a selected step and phase.
  bool has_span(SpanIndex span) const { return !limits_steps() || span_flags_[span]; }
  // From the first selected step's beginning to the last one's end, while a selected phase is on.
  const TimeWindows& windows() const { return windows_; }
  bool has_time(Time time) const;

  // None of its time is folded.
  bool has_every_event() const;
  // Each throws Error if a folded recording has too little of the selected steps, and names one of which it has all.
  void need_each_step() const;
  void need_some_events() const;
  void need_totals() const;
  void need_buffers_at(const AllocatorPeak& peak) const;

  bool has_allocator(AllocatorId allocator) const { return !only_allocator_ || allocators_.front() == allocator; }
  const std::vector<AllocatorId>& allocators() const { return allocators_; }
  const std::optional<std::string>& only_allocator() const { return only_allocator_; }

  bool limits_kernels() const { return kernels_.active(); }
  // By either of its names.
  bool has_kernel_of(const Buffer& buffer) const;

 private:
  void keep_phases(const Pattern& pattern);
  [[noreturn]] void refuse_folded(StepIndex step, std::string_view about) const;

  const Steps* steps_;
  std::vector<bool> span_flags_;
  std::optional<TimeWindow> time_of_steps_;  // By --step.
  std::optional<StepIndex> split_run_;       // A run of merged steps of which --step takes only a part.
  std::optional<int64_t> first_number_;
  TimeWindows windows_{TimeWindow{}};
  std::vector<AllocatorId> allocators_;
  std::optional<std::string> only_allocator_;
  KernelFilter kernels_;
  RenamedBuffers renamed_;
};

// The time of all but the first `count` steps.
TimeWindow window_after_warm_up(const Steps& steps, size_t count);

}  // namespace mlog
