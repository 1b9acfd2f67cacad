#pragma once

#include <optional>
#include <string>
#include <vector>

#include "replay/ledger.h"
#include "replay/run.h"

namespace mlog {

// The shared filters, as typed.
struct Filters {
  std::optional<std::string> step{};  // "42", a step id, "10..20", "10.." or "..20".
  std::optional<std::string> allocator{};
  std::optional<Pattern> kernel{};
};

// The filters, resolved against a run, which must outlive this.
class Selection {
 public:
  // Throws Error for a step or allocator that the run lacks, and says which it has.
  Selection(const Run& run, const Filters& filters);
  // All but the first `count` steps.
  static Selection after_warm_up(const Run& run, size_t count);

  bool limits_steps() const { return !steps_.empty(); }
  bool has_step(StepIndex step) const { return steps_.empty() || steps_[step]; }
  // Whether what this span made belongs to a selected step.
  bool has_span(SpanIndex span) const;
  // From the first selected step's beginning to the last one's end.
  TimeWindow window() const { return window_; }

  bool has_allocator(AllocatorId allocator) const { return allocator_.value_or(allocator) == allocator; }
  std::vector<AllocatorId> allocators() const;
  bool concerns(const Warning& warning) const;

  bool limits_kernels() const { return kernels_.active(); }
  bool has_kernel(KernelId kernel) const { return kernels_.matches(kernel); }
  // By either of its names.
  bool has_kernel_of(const Buffer& buffer) const;

 private:
  void select_steps(std::vector<bool> steps);

  const Run* run_;
  std::vector<bool> steps_;  // Empty: all.
  TimeWindow window_;
  std::optional<AllocatorId> allocator_;
  KernelFilter kernels_;
};

// From its first record until the next step has begun and its own last record has passed.
TimeWindow step_window(const Run& run, StepIndex step);
// The step in which the allocator reached its peak; nothing before the first step.
std::optional<StepIndex> peak_step(const Run& run, AllocatorId allocator);
std::optional<int64_t> step_number(const Run& run, std::optional<StepIndex> step);

std::optional<AllocatorId> find_allocator(const Run& run, std::string_view name);
// "it has cpu, GPU_0_bfc".
std::string describe_allocators(const Run& run);

}  // namespace mlog
