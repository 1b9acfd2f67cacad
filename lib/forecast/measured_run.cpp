#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "forecast/forecast.h"
#include "tf/xla.h"

namespace mlog {
namespace {

bool is_in_steps(const Sized& sized, const MeasuredRun& run) { return sized.step > 0 || run.steps.list.empty(); }

// Sums the steps' bytes, and those among them that the other run does not explain.
class Unexplained {
 public:
  void add(const Sized& sized, bool is_explained) {
    all_ += sized.bytes;
    if (is_explained) return;
    unexplained_ += sized.bytes;
    by_kernel_[sized.kernel] += sized.bytes;
  }

  double share() const { return static_cast<double>(unexplained_) / static_cast<double>(std::max<Bytes>(all_, 1)); }
  bool is_too_much() const { return share() > kMostUnexplainedShare; }
  std::string worst_kernel() const {
    return std::string(std::ranges::max_element(by_kernel_, {}, [](const auto& entry) { return entry.second; })->first);
  }

 private:
  Bytes all_ = 0;
  Bytes unexplained_ = 0;
  std::map<std::string_view, Bytes> by_kernel_;
};

Unexplained kernels_only_in(const MeasuredRun& run, const MeasuredRun& other) {
  std::set<std::string_view> known;
  for (const Sized& sized : other.sizes()) known.insert(sized.kernel);
  Unexplained found;
  for (const Sized& sized : run.sizes()) {
    if (is_in_steps(sized, run)) found.add(sized, known.contains(sized.kernel));
  }
  return found;
}

// The optimizer's come into being in the first step, and may be replaced until the third.
Time settled_time(const MeasuredRun& run) {
  constexpr size_t kSettledStep = 2;
  if (run.steps.list.empty()) return 0;
  return run.steps.window_of(std::min(kSettledStep, run.steps.list.size() - 1)).first;
}

Bytes bytes_of_variables(const MeasuredRun& run) {
  Bytes bytes = 0;
  const Time time = settled_time(run);
  for (const JobVariable& variable : run.agent.variables) {
    if (variable.life.contains(time)) bytes = std::min(bytes + variable.bytes, kMaxBytes);
  }
  return bytes;
}

bool is_kept_at(Time time, const Buffer& buffer, const MeasuredRun& run) {
  return buffer.born < time && time < buffer.freed && !run.judge.is_input(buffer);
}

bool differ(Bytes a, Bytes b) {
  return static_cast<double>(std::abs(a - b)) > kMostChangeBetweenSteps * static_cast<double>(std::max(a, b));
}

// A buffer that plainly follows the batch counts as it would be in the smaller run.
std::optional<Mismatch> compare_kept_memory(const MeasuredRun& small, const MeasuredRun& large,
                                            std::span<const SizeMatch> matches) {
  mismatch::OtherKeptMemory kept{0, 0};
  Bytes large_scaled_down = 0;
  for (const Buffer& buffer : small.buffers) {
    if (is_kept_at(settled_time(small), buffer, small)) kept.small += buffer.requested;
  }
  for (size_t i = 0; i < large.buffers.size(); ++i) {
    const Buffer& buffer = large.buffers[i];
    if (!is_kept_at(settled_time(large), buffer, large)) continue;
    kept.large += buffer.requested;
    const bool follows_batch = matches[i].relation == SizeRelation::kProportional;
    large_scaled_down += follows_batch ? matches[i].scaling.at(static_cast<double>(small.batch)) : buffer.requested;
  }
  if (differ(kept.small, large_scaled_down) && differ(kept.small, kept.large)) return kept;
  return std::nullopt;
}

// Batches of 16 and 64 that are given as 16 and 32 make everything seem to grow with the square. Inputs never do.
bool inputs_outgrow_batch(const MeasuredRun& large, std::span<const SizeMatch> matches) {
  Bytes lead_of_square = 0;
  for (size_t i = 0; i < matches.size(); ++i) {
    if (!large.judge.is_input(large.buffers[i])) continue;
    if (matches[i].relation == SizeRelation::kSquare) lead_of_square += large.buffers[i].requested;
    if (matches[i].relation == SizeRelation::kProportional) lead_of_square -= large.buffers[i].requested;
  }
  return lead_of_square > 0;
}

}  // namespace

void AllocationLog::on_allocate(const Buffer& buffer, const Moment& moment) {
  if (moment.is_folded) first_fold_ = std::min(first_fold_, moment.time);
  if (first_fold_ != kNever) return;
  std::vector<Buffer>& buffers = at_or_add(by_allocator_, buffer.allocator);
  if (buffers.size() < kMostBuffers) buffers.push_back(buffer);
}

void AllocationLog::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) {
  update(freed);
  update(survivor);
}

void AllocationLog::on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) {
  Buffer renamed = buffer;
  renamed.later_name = name;
  update(renamed);
}

std::vector<Buffer> AllocationLog::buffers_on(AllocatorId allocator) const {
  if (allocator.index >= by_allocator_.size()) return {};
  std::vector<Buffer> buffers = by_allocator_[allocator.index];
  std::erase_if(buffers, [](const Buffer& buffer) { return buffer.requested == 0; });
  return buffers;
}

Time AllocationLog::end_on(AllocatorId allocator) const {
  if (allocator.index >= by_allocator_.size() || by_allocator_[allocator.index].size() < kMostBuffers)
    return first_fold_;
  return by_allocator_[allocator.index].back().born;
}

bool AllocationLog::ends_within(size_t step_count, AllocatorId allocator, const Steps& steps) const {
  if (end_on(allocator) == first_fold_) return false;
  return steps.index_at(by_allocator_[allocator.index].back().owner).value_or(0) < step_count;
}

void AllocationLog::update(const Buffer& buffer) {
  std::vector<Buffer>& buffers = at_or_add(by_allocator_, buffer.allocator);
  const auto kept = std::ranges::lower_bound(buffers, buffer.born, {}, &Buffer::born);
  if (kept != buffers.end() && kept->born == buffer.born) *kept = buffer;
}

std::vector<Sized> MeasuredRun::sizes() const {
  std::vector<Sized> all;
  all.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    Sized sized{names[buffer.kernel], 0, buffer.requested, buffer.shape};
    if (buffer.origin == Origin::kUnnamed) sized.kernel = {};
    if (const std::optional<StepIndex> step = steps.index_at(buffer.owner)) sized.step = *step + 1;
    all.push_back(sized);
  }
  return all;
}

std::optional<Mismatch> find_mismatch(const MeasuredRun& small, const MeasuredRun& large,
                                      std::span<const SizeMatch> matches) {
  const mismatch::OtherVariables variables{bytes_of_variables(small), bytes_of_variables(large)};
  const bool knows_variables = variables.small > 0 && variables.large > 0;
  if (knows_variables && differ(variables.small, variables.large)) return variables;
  if (const Unexplained own = kernels_only_in(large, small); own.is_too_much()) {
    return mismatch::OtherKernels{own.share(), own.worst_kernel(), true};
  }
  if (const Unexplained own = kernels_only_in(small, large); own.is_too_much()) {
    return mismatch::OtherKernels{own.share(), own.worst_kernel(), false};
  }
  if (inputs_outgrow_batch(large, matches)) return mismatch::InputsOutgrowBatch{};
  Unexplained sizes;
  bool follows_batch = false;
  const std::vector<Sized> all = large.sizes();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!is_in_steps(all[i], large)) continue;
    // XLA puts temporaries into a program's results where they fit. So its block can grow faster than the batch.
    const bool is_block_of_same_model = knows_variables && block_of(large.buffers[i], large.names) != nullptr;
    sizes.add(all[i], is_block_of_same_model || matches[i].relation != SizeRelation::kUnrelated);
    if (matches[i].relation == SizeRelation::kProportional) follows_batch = true;
  }
  if (sizes.is_too_much()) return mismatch::OtherSizes{sizes.share(), sizes.worst_kernel()};
  // Where steps differ in size, a run that is given twice has buffers that seem to follow the batch from step to step.
  const bool is_same_run = std::ranges::equal(small.buffers, large.buffers, {}, &Buffer::requested, &Buffer::requested);
  if (!follows_batch || is_same_run) return mismatch::NothingFollowsBatch{};
  if (knows_variables) return std::nullopt;
  return compare_kept_memory(small, large, matches);
}

Question question_with_allocations() {
  return {
      .observer = [](const Names& /*names*/, const Selection* /*steps*/) { return std::make_unique<AllocationLog>(); }};
}

}  // namespace mlog
