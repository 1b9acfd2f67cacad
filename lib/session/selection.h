#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "model/account.h"
#include "model/buffer.h"
#include "model/run.h"
#include "model/steps.h"

namespace mlog {

// A report that streams its events meets an allocation before the buffer has its last name. So a first pass notes the
// buffers that a new name takes into a kernel filter, or out of it.
class RenamedBuffers final : public BufferObserver {
 public:
  // By the buffer's birth: whether it matches in the end.
  using Matches = IntegerMap<Time, bool>;

  RenamedBuffers(std::optional<Pattern> kernels, const Names& names) : kernels_(std::move(kernels), names) {}

  void on_allocate(const Buffer& /*buffer*/, const Moment& /*moment*/) override {}
  void on_free(const Buffer& /*buffer*/, const Moment& /*moment*/) override {}
  void on_wrong_guess(const Buffer& /*freed*/, const Buffer& /*survivor*/, const Moment& /*moment*/) override {}
  void on_amend(const Buffer& before, const Buffer& after, const Moment& /*moment*/) override {
    note(before, kernels_.matches(after));
  }
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) override {
    note(buffer, kernels_.matches(buffer.kernel, name));
  }
  void on_next_run() override { matches_.clear(); }

  Matches take() { return std::move(matches_); }

 private:
  void note(const Buffer& before, bool matches_now) {
    if (kernels_.matches(before) != matches_now) matches_[before.born] = matches_now;
  }

  KernelFilter kernels_;
  Matches matches_;
};

// Step numbers, both ends included.
struct StepRange {
  int64_t first = INT64_MIN;
  int64_t last = INT64_MAX;
  bool is_single = false;  // It may also be a step id.
};

// "42", "10..20", "10.." or "..20".
std::optional<StepRange> parse_step_range(std::string_view text);
// One flag for each step; nothing if none matches.
std::optional<std::vector<bool>> matching_steps(const Steps& steps, const StepRange& range);
// From the first flagged step's beginning to the last one's end.
TimeWindow window_of_steps(const Steps& steps, const std::vector<bool>& flags);
// The same for all but the first `count` steps.
TimeWindow window_after_warm_up(const Steps& steps, size_t count);

// The part of a run that a question is about. What it is made from must outlive it.
class Selection {
 public:
  struct Limits {
    std::vector<bool> steps{};  // Empty: all.
    std::optional<AllocatorId> allocator{};
    std::optional<Pattern> kernel{};
  };

  Selection(const Names& names, const Steps& steps, const Accounts& accounts, Limits limits);

  bool limits_steps() const { return !step_flags_.empty(); }
  bool has_step(StepIndex step) const { return !limits_steps() || step_flags_[step]; }
  // Whether what this span made belongs to a selected step.
  bool has_span(SpanIndex span) const;
  TimeWindow window() const { return window_; }

  bool has_allocator(AllocatorId allocator) const { return !only_allocator_ || allocators_.front() == allocator; }
  const std::vector<AllocatorId>& allocators() const { return allocators_; }
  const std::optional<std::string>& only_allocator() const { return only_allocator_; }

  bool limits_kernels() const { return kernels_.active(); }
  // By either of its names.
  bool has_kernel_of(const Buffer& buffer) const;
  // For asking that of buffers that are yet to get their names.
  void set_renamed(RenamedBuffers::Matches renamed) { renamed_ = std::move(renamed); }

 private:
  const Steps* steps_;
  std::vector<bool> step_flags_;
  TimeWindow window_;
  std::vector<AllocatorId> allocators_;
  std::optional<std::string> only_allocator_;
  KernelFilter kernels_;
  RenamedBuffers::Matches renamed_;
};

// The shared filters, as typed.
struct Filters {
  std::optional<std::string> step{};
  std::optional<std::string> allocator{};
  std::optional<Pattern> kernel{};
};

// Throws Error for a step or allocator that the run lacks, and says which it has.
Selection select(const Run& run, const Filters& filters);

// "the log has no allocator 'x': it has cpu, GPU_0_bfc".
std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known);
// "cpu, GPU_0_bfc", or "none".
std::string list_allocators(std::span<const std::string> names);

}  // namespace mlog
